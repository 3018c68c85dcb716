tool_sources += files('breakdowns.c', 'bundler.c', 'event_columns.c', 'rows.c', 'schema.c',
                      'sender.c', 'server.c', 'ship.c', 'sorter.c', 'state.c', 'statement.c',
                      'view.c')
tool_sources += custom_target(
    input: files('breakdowns.sql', 'schema.sql', 'survey.sql'),
    output: 'sql.h',
    command: [find_program('python3'), files('../../../storage/embed_sql.py'), '@OUTPUT@',
              '@INPUT@'])
