client_sources = [files('emit.c', 'names.c', 'process.c', 'room.c', 'thread.c',
                        'cuda/anchor.c', 'cuda/context.c', 'cuda/handoff.c', 'cuda/library.c',
                        'cuda/resolver.c', 'cuda/slot.c', 'cuda/span.c', 'cuda/tickets.c',
                        'cuda/timer.c'),
                  proto_client_sources]
client_needs = [system, cc.find_library('dl', required: false)]

# Never unloaded: threads that outlive a dlclose would run its destructor for their ring.
# A wheel holds no links, so there the file has its soname for a name.
libhoptrace = shared_library(
    'hoptrace', client_sources,
    include_directories: root,
    dependencies: client_needs,
    # gcc would fetch a header's constant bytes from another page, which a cold call pays for.
    c_args: cc.get_supported_arguments('-fno-tree-slp-vectorize'),
    gnu_symbol_visibility: 'hidden',
    link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'hoptrace.map',
                '-Wl,-z,nodelete'],
    link_depends: 'hoptrace.map',
    install: true,
    kwargs: is_wheel ? {'name_suffix': 'so.0', 'install_dir': package_dir} : {'soversion': 0})

libhoptrace_static = static_library(
    'hoptrace', objects: libhoptrace.extract_all_objects(recursive: true), install: not is_wheel)

hoptrace_dep = declare_dependency(link_with: libhoptrace,
                                  include_directories: include_directories('.'))
meson.override_dependency('hoptrace', hoptrace_dep, static: false)
meson.override_dependency(
    'hoptrace',
    declare_dependency(link_with: libhoptrace_static, include_directories: include_directories('.'),
                       dependencies: client_needs),
    static: true)

libhoptrace_nvtx = shared_module(
    'hoptrace-nvtx', 'nvtx/injection.c', 'nvtx/words.c',
    include_directories: root,
    dependencies: [hoptrace_dep, system],
    gnu_symbol_visibility: 'hidden',
    link_args: '-Wl,-z,nodelete',
    install: true,
    install_rpath: '$ORIGIN',
    install_dir: is_wheel ? package_dir : get_option('libdir'))

if not is_wheel
    install_headers('hoptrace.h', 'hoptrace_cuda.h')
    import('pkgconfig').generate(
        libhoptrace, description: 'Records marks, spans, gauges and hops into shared memory')
endif
