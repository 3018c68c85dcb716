tool_sources += files(
    'export.c',
    '../../net/bookmark.c', '../../net/client.c', '../../net/credentials.c', '../../net/libcurl.c',
    '../../net/secrets.c')
