executable('measured-ends', 'measured_ends.c', dependencies: hoptrace_dep)
executable('forks', 'forks.c', dependencies: [hoptrace_dep, system])
executable('slow-anchors', 'slow_anchors.c', '../../client/cuda/anchor.c', proto_client_sources,
           include_directories: root, dependencies: system)

# Only the toolkit's headers are needed. The real-GPU tests compile their programs with nvcc.
toolkit_headers = get_option('cuda') / 'include'
if not fs.is_file(toolkit_headers / 'cuda_runtime_api.h')
    warning('no CUDA toolkit in @0@ (-Dcuda), so tests/cuda is not built'.format(get_option('cuda')))
    subdir_done()
endif
toolkit = declare_dependency(compile_args: ['-isystem', toolkit_headers],
                             dependencies: [system, cc.find_library('dl', required: false)])

static_library('declarations', 'declarations.c', include_directories: root, dependencies: toolkit)
stand_in_driver = shared_library('cuda', 'stand_in/contexts.c', 'stand_in/events.c',
                                 dependencies: toolkit, soversion: 1)
stand_in_runtime = shared_library('cudart', 'stand_in/runtime.c', link_with: stand_in_driver,
                                  dependencies: toolkit, soversion: 13)
executable('gpu_handoff', '../../docs/examples/gpu_handoff.c', link_with: stand_in_runtime,
           dependencies: [hoptrace_dep, toolkit])
executable('gpu-worker', 'gpu_worker.c', link_with: [stand_in_runtime, stand_in_driver],
           dependencies: [hoptrace_dep, toolkit])
executable('nvtx-user', 'nvtx_user.c', dependencies: toolkit)
