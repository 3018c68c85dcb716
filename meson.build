project('hoptrace', 'c',
        version: '0.1.0',
        license: 'Apache-2.0',
        meson_version: '>= 0.64',
        default_options: ['c_std=c11', 'warning_level=2', 'debug=true', 'optimization=2'])

fs = import('fs')
cc = meson.get_compiler('c')
add_project_arguments(
    '-D_GNU_SOURCE',
    '-DHOPTRACE_VERSION="@0@"'.format(meson.project_version()),
    '-DHOPTRACE_LIBDIR="@0@"'.format(get_option('prefix') / get_option('libdir')),
    cc.get_supported_arguments('-Wshadow', '-Wconversion', '-Wmissing-prototypes',
                               '-Wstrict-prototypes', '-Wvla', '-Wformat-security', '-fno-plt'),
    language: 'c')

system = [dependency('threads'), cc.find_library('rt', required: false)]
maths = cc.find_library('m', required: false)
root = include_directories('.')

python = import('python').find_installation(get_option('interpreter'), pure: false,
                                            required: get_option('python'))
if python.found() and not cc.has_header('Python.h', dependencies: python.dependency(required: false))
    error('cannot find Python.h; on Debian or Ubuntu: apt install python@0@-dev'.format(
        python.language_version()))
endif
# A wheel keeps the library inside the package.
package_dir = python.found() ? python.get_install_dir() / 'hoptrace' : ''
is_wheel = get_option('wheel')

# A project that only links the library should not need what the program needs.
wants_program = get_option('program').disable_auto_if(meson.is_subproject() and not python.found())
if wants_program.disabled()
    assert(not python.found(), 'the Python package holds the program; leave out -Dprogram=disabled')
    subdir('proto')
    subdir('client')
    subdir_done()
endif

found = {}
lacking = []
packages = []
foreach name, library : {'curl': [['libcurl'], 'libcurl4-openssl-dev'],
                         'microhttpd': [['libmicrohttpd'], 'libmicrohttpd-dev'],
                         'msgpack': [['msgpack-c', 'msgpack'], 'libmsgpack-dev'],
                         'ncurses': [['ncursesw'], 'libncurses-dev'],
                         'sqlite': [['sqlite3'], 'libsqlite3-dev'],
                         'uring': [['liburing'], 'liburing-dev'],
                         'zlib': [['zlib'], 'zlib1g-dev']}
    found += {name: dependency(library[0], required: false)}
    if not found[name].found()
        lacking += library[0][0]
        packages += library[1]
    endif
endforeach
if lacking.length() > 0
    error('cannot find @0@; on Debian or Ubuntu: apt install @1@'.format(
        ', '.join(lacking),
        ' '.join(find_program('pkg-config', required: false).found() ? packages
                                                                     : ['pkg-config'] + packages)))
endif

subdir('proto')
subdir('client')
subdir('storage')
subdir('collector')
subdir('tools')
if not is_wheel
    subdir('tools/manual')
endif
if python.found()
    subdir('client/python')
endif
if get_option('tests').enabled() or not meson.is_subproject()
    subdir('tests')
endif
