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

found = {}
foreach name, library : {'curl': [['libcurl'], 'libcurl4-openssl-dev'],
                         'microhttpd': [['libmicrohttpd'], 'libmicrohttpd-dev'],
                         'msgpack': [['msgpack-c', 'msgpack'], 'libmsgpack-dev'],
                         'ncurses': [['ncursesw'], 'libncurses-dev'],
                         'sqlite': [['sqlite3'], 'libsqlite3-dev'],
                         'uring': [['liburing'], 'liburing-dev'],
                         'zlib': [['zlib'], 'zlib1g-dev']}
    found += {name: dependency(library[0], required: false)}
    if not found[name].found()
        error('@0@ is missing; on Debian or Ubuntu: apt install @1@'.format(library[0][0], library[1]))
    endif
endforeach
system = [dependency('threads'), cc.find_library('rt', required: false)]
maths = cc.find_library('m', required: false)
root = include_directories('.')

python = import('python').find_installation(get_option('interpreter'), pure: false,
                                            required: get_option('python'))
# A wheel keeps the library inside the package.
package_dir = python.found() ? python.get_install_dir() / 'hoptrace' : ''
is_wheel = get_option('wheel')

subdir('proto')
subdir('client')
subdir('storage')
subdir('collector')
subdir('tools')
if python.found()
    subdir('client/python')
endif
subdir('tests')
