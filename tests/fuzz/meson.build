# Without the option they are only compiled, which keeps them building and lets them be linted.
targets = {'jsonl': [], 'line': [], 'records': [], 'spool': [], 'words': files('../../client/names.c')}
foreach name, more : targets
    if get_option('fuzz')
        executable(name, name + '.c', 'invariants.c', more, dependencies: [tools, collector],
                   link_args: '-fsanitize=fuzzer')
    elif cmocka.found()
        static_library(name, name + '.c', 'invariants.c', dependencies: [tools, collector])
    endif
endforeach
