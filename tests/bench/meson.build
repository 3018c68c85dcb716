executable('emit', 'emit.c', 'lttng_probes.c',
           dependencies: [hoptrace_dep, proto, dependency('lttng-ust', include_type: 'system'),
                          cc.find_library('dl', required: false)])
executable('insert', 'insert.c', dependencies: storage)
executable('mixed', 'mixed.c', dependencies: [hoptrace_dep, dependency('threads')])
