# With _LGPL_SOURCE, LTTng's tracepoints take their RCU lock inline, which is their fastest way.
executable('emit', 'emit.c', 'lttng_probes.c', c_args: '-D_LGPL_SOURCE',
           dependencies: [hoptrace_dep, proto, dependency('lttng-ust', include_type: 'system'),
                          cc.find_library('dl', required: false)])
executable('insert', 'insert.c', dependencies: storage)
executable('mixed', 'mixed.c', dependencies: [hoptrace_dep, dependency('threads')])
