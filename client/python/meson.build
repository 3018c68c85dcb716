core_sources = files('convert.c', 'exception.c', 'fast_method.c', 'gpu.c', 'interned.c', 'module.c',
                     'nesting.c', 'pack.c', 'pack_flat.c', 'scope.c', 'span.c', 'stand_in.c',
                     'submit.c', 'usual_event.c')
subdir('hoptrace')
