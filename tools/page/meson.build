tool_sources += files('lanes.c', 'page.c', 'selection.c', 'series.c', 'waterfalls.c')
tool_sources += custom_target(
    input: files('assets/page.html', 'assets/page.css', 'assets/elements.js', 'assets/tables.js',
                 'assets/pipeline.js', 'assets/charts.js', 'assets/waterfall.js', 'assets/page.js'),
    output: 'assets.h',
    command: [find_program('python3'), files('embed_page.py'), '@OUTPUT@', '@INPUT@'])
