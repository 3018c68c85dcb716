tool_sources = files(
    'dynamic/library.c',
    'cli/quantity.c', 'formats/fingerprint.c', 'formats/input.c', 'formats/jsonl_export.c',
    'formats/jsonl_import.c', 'formats/jsonl_parse.c', 'formats/lines.c', 'formats/parts.c',
    'formats/prometheus.c', 'formats/protobuf.c', 'formats/registry.c', 'formats/sources.c',
    'metrics/fields.c', 'metrics/gauges.c', 'metrics/novelty.c', 'metrics/observer.c',
    'metrics/pools.c', 'metrics/streams.c', 'metrics/table.c', 'metrics/workload.c',
    'metrics/works.c', 'net/bookmark.c', 'net/client.c', 'net/credentials.c', 'net/http.c',
    'net/libcurl.c', 'net/otlp.c', 'net/otlp_endpoint.c', 'net/otlp_place.c', 'net/secrets.c',
    'net/site.c', 'net/url.c', 'render/cell.c', 'render/output.c', 'render/sheet.c',
    'render/waterfall.c', 'views/breakdown.c', 'views/frames.c', 'views/frames_gather.c',
    'views/frames_gpu.c',
    'views/handoffs.c', 'views/hops.c', 'views/info.c', 'views/loaders.c',
    'views/loaders_gather.c', 'views/loaders_judge.c', 'views/pool_lines.c', 'views/pools.c',
    'views/process_names.c', 'views/ranking.c', 'views/report.c', 'views/report_timelines.c',
    'views/rtf.c', 'views/spans.c', 'views/sql.c', 'views/stages.c', 'views/stretch.c',
    'views/tables.c', 'views/timeline.c', 'views/totals.c', 'views/unfinished.c', 'views/videos.c',
    'views/view.c', 'views/workload.c', 'views/workload_fields.c', 'views/workload_gather.c',
    'views/workload_requests.c')
foreach folder : ['align', 'diff', 'formats/otlp', 'formats/perfetto', 'net/clickhouse', 'page',
                  'top', 'why']
    subdir(folder)
endforeach

# These are loaded at run time, so only their headers are needed here.
tool_needs = [storage, found['zlib'], cc.find_library('dl', required: false)]
foreach name : ['curl', 'microhttpd', 'ncurses']
    tool_needs += found[name].partial_dependency(compile_args: true, includes: true)
endforeach
tools = declare_dependency(
    link_with: static_library('tools', tool_sources, dependencies: tool_needs),
    dependencies: tool_needs)

program = executable(
    'hoptrace',
    'cli/arguments.c', 'cli/collect.c', 'cli/console.c', 'cli/diff.c', 'cli/doctor.c', 'cli/gpu.c',
    'cli/main.c', 'cli/merge.c', 'cli/nvtx.c', 'cli/options.c', 'cli/reading.c', 'cli/record.c',
    'cli/recording.c', 'cli/remote_view.c', 'cli/serve.c', 'cli/shared.c', 'cli/ship.c',
    'cli/top.c',
    dependencies: [tools, collector],
    install: true)
