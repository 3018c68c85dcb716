// Runs Perfetto's own trace processor, as its viewer's worker does, behind standard input and
// output: node trace_processor.js FOLDER <requests >replies. Both are streams of its RPC messages.
const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

const folder = process.argv[2];
const read = (name) => fs.readFileSync(path.join(folder, path.basename(name)));
const worker = {
  WorkerGlobalScope: class {},
  XMLHttpRequest: class {
    open(method, url) {
      this.response = read(url);
    }
    send() {}
  },
  location: { href: "file:///" },
  console: new console.Console(process.stderr),
  crypto: require("node:crypto").webcrypto,
  TextDecoder,
  Uint8Array,
  URL,
  performance,
  setTimeout,
};
worker.self = worker;
vm.runInNewContext(read("engine_bundle.js").toString(), worker);

const port = { postMessage: (reply) => process.stdout.write(reply) };
worker.onmessage({ data: port });
setImmediate(() => process.stdin.on("data", (data) => port.onmessage({ data })));
