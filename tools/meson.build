tools = declare_dependency(
    link_with: static_library(
        'tools',
        'formats/fingerprint.c', 'formats/input.c', 'formats/jsonl_export.c',
        'formats/jsonl_import.c', 'formats/jsonl_parse.c', 'formats/lines.c', 'formats/sources.c',
        'render/cell.c', 'render/output.c', 'render/sheet.c', 'render/waterfall.c',
        'views/breakdown.c', 'views/frames.c', 'views/frames_gather.c', 'views/hops.c',
        'views/info.c', 'views/loaders.c', 'views/loaders_gather.c', 'views/loaders_judge.c',
        'views/ranking.c', 'views/report.c', 'views/rtf.c', 'views/tables.c',
        'views/report_timelines.c', 'views/spans.c', 'views/sql.c', 'views/stages.c',
        'views/timeline.c', 'views/totals.c', 'views/unfinished.c', 'views/view.c',
        'cli/quantity.c',
        dependencies: [storage, found['zlib']]),
    dependencies: [storage, found['zlib']])

program = executable(
    'hoptrace',
    'cli/arguments.c', 'cli/collect.c', 'cli/console.c', 'cli/doctor.c', 'cli/main.c',
    'cli/reading.c', 'cli/record.c', 'cli/recording.c',
    dependencies: [tools, collector],
    install: true)
