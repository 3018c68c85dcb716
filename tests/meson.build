cmocka = dependency('cmocka', required: get_option('tests'))
if cmocka.found()
endif
if get_option('bench')
    subdir('bench')
endif
