tables = files('../cli/main.c', '../cli/options.c', '../cli/options.h')
data_dir = get_option('datadir')
foreach template, installed : {
        'hoptrace.1.in': ['hoptrace.1', get_option('mandir') / 'man1'],
        'completion.bash.in': ['hoptrace', data_dir / 'bash-completion/completions'],
        'completion.zsh.in': ['_hoptrace', data_dir / 'zsh/site-functions']}
    custom_target(
        input: [template, tables],
        output: installed[0],
        command: [find_program('python3'), files('generate.py'), meson.project_version(),
                  '@INPUT0@', '@OUTPUT@', tables],
        install: true,
        install_dir: installed[1],
        install_tag: installed[0] == 'hoptrace.1' ? 'man' : 'runtime')
endforeach
