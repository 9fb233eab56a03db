#include "cc_options.h"

#include <stdlib.h>
#include <string.h>

#include "cli.h"

bool cc_options_take(struct cc_options *options)
{
    const char *setting = NULL;
    if (cli_repeatable("--set", &setting)) {
        if (options->setting_count == CC_OPTIONS_MAX_SETTINGS)
            cli_refuse("--set is given more than %d times", CC_OPTIONS_MAX_SETTINGS);
        options->settings[options->setting_count++] = setting;
        return true;
    }
    return cli_real("--link-gbps", &options->link_gbps, 1, 1600) ||
           cli_unsigned("--rtt-ns", &options->rtt_ns, 100, 1000000000) ||
           cli_unsigned("--mtu", &options->mtu_bytes, 256, 65536) || cli_flag("--parameters", &options->list);
}

static void apply(struct twill_cc_config *config, const char *setting)
{
    const char *equals = strchr(setting, '=');
    if (!equals)
        cli_refuse("--set %s: write NAME=VALUE", setting);
    char *name = cli_alloc((size_t)(equals - setting) + 1, 1);
    memcpy(name, setting, (size_t)(equals - setting));
    enum twill_cc_error error = twill_cc_config_set(config, name, equals + 1);
    free(name);
    if (error != TWILL_CC_OK)
        cli_refuse("--set %s: %s (see --parameters)", setting, twill_cc_strerror(error));
}

static void list(const struct twill_cc_config *config)
{
    const struct twill_cc_algorithm *algorithm = config->algorithm;
    printf("%s: %s\npresets:", algorithm->name, algorithm->summary);
    for (size_t i = 0; i < algorithm->preset_count; i++)
        printf(algorithm->presets[i] == config->preset ? " [%s]" : " %s", algorithm->presets[i]);
    putchar('\n');
    const struct twill_cc_parameter *parameter;
    for (size_t i = 0; (parameter = twill_cc_parameter_at(config, i)); i++) {
        char value[TWILL_CC_VALUE_BYTES];
        twill_cc_config_get(config, value, sizeof value, parameter->name);
        printf("  %-24s %-14s %s\n", parameter->name, value, parameter->help);
    }
}

struct twill_cc_config cc_options_config(const struct cc_options *options, const struct twill_cc_algorithm *own,
                                         const char *name)
{
    struct twill_cc_path path = {
        .line_bps = (uint64_t)((options->link_gbps != 0 ? options->link_gbps : 100) * 1e9),
        .base_rtt_ns = options->rtt_ns != 0 ? options->rtt_ns : 8000,
        .mtu_bytes = options->mtu_bytes != 0 ? (uint32_t)options->mtu_bytes : 4096,
    };
    struct twill_cc_config config;
    enum twill_cc_error error =
        own ? twill_cc_config_init_with(&config, own, name, path) : twill_cc_config_init(&config, name, path);
    if (error != TWILL_CC_OK)
        cli_refuse("%s: %s", name ? name : own->name, twill_cc_strerror(error));
    for (size_t i = 0; i < options->setting_count; i++)
        apply(&config, options->settings[i]);
    if (twill_cc_config_check(&config) != TWILL_CC_OK)
        cli_refuse("%s: %s", config.algorithm->name, twill_cc_config_cause(&config));
    if (options->list) {
        list(&config);
        exit(cli_finish(0));
    }
    return config;
}
