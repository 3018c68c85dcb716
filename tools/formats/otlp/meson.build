tool_sources += files(
    'attributes.c', 'bundle.c', 'encoder.c', 'export.c', 'ids.c', 'json.c', 'loose.c', 'outline.c',
    'pairs.c', 'part.c', 'sweep.c', 'variables.c',
    '../../net/bookmark.c', '../../net/client.c', '../../net/credentials.c', '../../net/libcurl.c',
    '../../net/otlp.c', '../../net/otlp_endpoint.c', '../../net/otlp_place.c',
    '../../net/secrets.c', '../../net/url.c',
    '../../../storage/backlog.c')
tool_sources += custom_target(
    input: files('../../../storage/sql/backlog.sql'),
    output: 'backlog_sql.h',
    command: [find_program('python3'), files('../../../storage/embed_sql.py'), '@OUTPUT@', '@INPUT@'])
