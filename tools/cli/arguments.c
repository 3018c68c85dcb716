/* Parses a command's arguments by the table of options, and prints its help. */
#include <getopt.h>
#include <stdarg.h>

#include "tools/cli/console.h"
#include "tools/cli/options.h"

enum {
    FIRST_OPTION_CODE = 256
};

/* The place of `value` among choices written as "a|b|c", or -1. */
static int find_choice(const char *choices, const char *value)
{
    for (int index = 0; *choices; index++) {
        size_t bytes = strcspn(choices, "|");

        if (text_equals((struct text){choices, bytes}, text_of(value)))
            return index;
        choices += bytes + (choices[bytes] == '|');
    }
    return -1;
}

static int set_option(struct arguments *arguments, size_t id, const char *value)
{
    const struct option_row *row = &option_rows[id];
    int choice = row->value && row->value[0] >= 'a' ? find_choice(row->value, value) : 0;
    const char *expected = choice < 0 || (row->value && !*value) ? row->value : NULL;

    if (row->is_once && arguments->seen_options & UINT64_C(1) << id)
        return usage_error(arguments->command, "--%s may be given only once", row->name);
    arguments->seen_options |= UINT64_C(1) << id;
    if (!expected)
        expected = row->set((char *)arguments + row->field, value, choice);
    if (expected)
        return usage_error(arguments->command, "--%s takes %s, not '%s'", row->name, expected,
                           value);
    return 0;
}

static size_t id_of(const struct command *command, int code)
{
    size_t id = 0;

    if (code >= FIRST_OPTION_CODE)
        return (size_t)(code - FIRST_OPTION_CODE);
    while (option_rows[id].letter != code || !(option_rows[id].sets & command->options))
        id++;
    return id;
}

int arguments_parse(struct arguments *arguments, int argc, char **argv)
{
    const struct command *command = arguments->command;
    CLEANUP(buffer_free) struct buffer letters = {0};
    struct option options[OPTIONS_MAX + 1] = {0};
    size_t count = 0;
    int status = 0;

    /* After the first word of the command to record, the options are that command's. */
    buffer_add(&letters, command->run == command_record ? TEXT("+:") : TEXT(":"));
    for (int id = 0; id < (int)option_count; id++) {
        const struct option_row *row = &option_rows[id];

        if (!(row->sets & command->options))
            continue;
        options[count++] =
            (struct option){row->name, row->value != NULL, NULL, FIRST_OPTION_CODE + id};
        if (row->letter)
            buffer_printf(&letters, "%c%s", row->letter, row->value ? ":" : "");
    }
    arguments->control_fd = -1;
    for (int code; !status && (code = getopt_long(argc, argv, buffer_string(&letters), options,
                                                  NULL)) != -1;) {
        if (code == ':')
            status = usage_error(command, "%s needs a value", argv[optind - 1]);
        else if (code == '?' && optopt && optopt < FIRST_OPTION_CODE)
            status = usage_error(command, "%s has no option -%c", command->name, optopt);
        else if (code == '?')
            status = usage_error(command, "%s has no option %s", command->name, argv[optind - 1]);
        else
            status = set_option(arguments, id_of(command, code), optarg ? optarg : "");
    }
    arguments->operands = argv + optind;
    arguments->operand_count = (size_t)(argc - optind);
    return status;
}

void arguments_print_help(const struct command *command)
{
    printf("usage: hoptrace %s [OPTION...] %s\n\n%s.\n\n", command->name, command->operands,
           command->summary);
    for (const struct option_row *row = option_rows; row < option_rows + option_count; row++) {
        int width;

        if (!(row->sets & command->options))
            continue;
        width = row->letter ? printf("  -%c, ", row->letter) : printf("      ");
        width += printf("--%s %s", row->name, row->value ? row->value : "");
        printf("%s%*s%s\n", width < 32 ? "" : "\n", width < 32 ? 32 - width : 32, "", row->help);
    }
    if (strstr(command->operands, "SOURCE"))
        puts("\nA SOURCE is a trace, a file of JSON Lines, a folder of those, or - for standard "
             "input.");
    if (command->options & TAKES_FILTERS)
        puts("A TIME is " TIME_FORMS ".");
    printf("\nexample:\n  hoptrace %s %s\n", command->name, command->example);
}

int usage_error(const struct command *command, const char *format, ...)
{
    char message[1024];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    console_say("%s; see `hoptrace %s --help`", message, command->name);
    return EXIT_USAGE;
}
