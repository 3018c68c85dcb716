# The build folder gets a whole package too, so that tests import it from there.
package_files = ['__init__.py', '__main__.py', '_core.pyi', '_decorator.py', '_membership.py',
                 '_process.py', '_program.py', '_recording.py', '_reserved.py', '_signals.py',
                 '_streams.py', '_trace.py', 'cuda.py', 'event_recorder.py', 'omni.py', 'pools.py',
                 'profiling.py', 'py.typed', 'torch.py']
python.install_sources(package_files, subdir: 'hoptrace')
foreach name : package_files
    fs.copyfile(name)
endforeach

# It links the shared library, so that C code in the same process shares its rings and names.
# msgpack-c's packer is all in its headers.
python.extension_module(
    '_core', core_sources,
    c_args: ['-DPY_SSIZE_T_CLEAN', '-DNDEBUG'],
    include_directories: root,
    dependencies: [python.dependency(include_type: 'system'), hoptrace_dep,
                   found['msgpack'].partial_dependency(compile_args: true, includes: true)],
    install: true,
    install_rpath: is_wheel ? '$ORIGIN' : get_option('prefix') / get_option('libdir'),
    subdir: 'hoptrace')

# The package has its own copy of the program, since nothing says that bindir is on the PATH.
custom_target('bundled-program', input: program, output: 'hoptrace',
              command: ['cp', '--remove-destination', '@INPUT@', '@OUTPUT@'],
              build_by_default: true,
              install: true, install_dir: package_dir, install_tag: 'runtime')
