cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
    foreach name : ['activity', 'batch', 'containers', 'job', 'json', 'protobuf', 'quantity',
                    'record', 'ring', 'ring_model', 'second_connection', 'sorting', 'spool',
                    'statistics', 'timebase']
        test(name,
             executable('test_' + name, 'unit/test_@0@.c'.format(name),
                        dependencies: [tools, collector, hoptrace_dep, cmocka]),
             timeout: 120)
    endforeach
    executable('worker', 'programs/worker.c', dependencies: [hoptrace_dep, system])
    executable('worker-static', 'programs/worker.c', link_with: libhoptrace_static,
               include_directories: include_directories('../client'), dependencies: system)
    executable('counter', 'programs/counter.c', dependencies: [hoptrace_dep, system])
    executable('crowd', 'programs/crowd.c', dependencies: hoptrace_dep)
    executable('wanderer', 'programs/wanderer.c', dependencies: [hoptrace_dep, system])
    fuse = dependency('fuse3', required: false, include_type: 'system')
    if fuse.found()
        executable('remote-fs', 'programs/remote_fs.c', dependencies: fuse)
    endif
    executable('without-io-uring', 'programs/without_io_uring.c')
    executable('two_stages', '../docs/examples/two_stages.c', dependencies: hoptrace_dep)
    subdir('cuda')
endif
if get_option('bench')
    subdir('bench')
endif
subdir('fuzz')
