#include "parameters.h"

static void list_number(FILE *file, parameter_writer *write, const char *name, double number, const char *help)
{
    char value[32];
    snprintf(value, sizeof value, "%.15g", number);
    write(file, name, value, help);
}

static void list_fabric(FILE *file, const struct model *model, parameter_writer *write)
{
    const struct options *options = model->options;
    const struct wire_model *wire = &model->wires[model->host_wire];
    write(file, "--routing", routing_names[model->routing], "the choice among equal paths");
    write(file, "--graph-routes", engine_names[model->engine], "the paths in a file's fabric, or after a failure");
    if (model->routing == ROUTING_ADAPTIVE)
        list_number(file, write, "--adaptive-bytes", model->adaptive_bytes, "the queue above which a detour is taken");
    if (routing_is_by_sender(model->routing))
        list_number(file, write, "--entropies", model->spray.values, "the values among which a sender chooses");
    list_number(file, write, "--reroute-us", options->reroute_us, "from a failure to new routes");
    list_number(file, write, "--switch-ns", options->switch_ns, "the delay in each switch");
    write(file, "--overload", overload_names[model->overload], "what a full switch does");
    write(file, "--marking", marking_names[model->marking], "how it tells the senders");
    list_number(file, write, "--lanes", model->service_lanes, "virtual lanes or priorities");
    if (model->overload == TWILL_CC_OVERLOAD_CREDITS) {
        list_number(file, write, "--credit-bytes", (double)wire->credit_blocks * CREDIT_BLOCK_BYTES,
                    "for each lane of a port");
    } else if (model->overload == TWILL_CC_OVERLOAD_PFC && options->xoff_bytes) {
        list_number(file, write, "--xoff-bytes", (double)options->xoff_bytes, "a port pauses when it holds this");
    } else if (model->overload == TWILL_CC_OVERLOAD_PFC) {
        list_number(file, write, "--buffer-bytes", (double)options->buffer_bytes, "shared by the ports of a switch");
        list_number(file, write, "--pfc-share", options->pfc_share,
                    "a port pauses when it holds this much of what is free");
    }
}

static void list_transport(FILE *file, const struct model *model, parameter_writer *write)
{
    const struct flow_model flow = model_of_path(model, &model->usual_path);
    list_number(file, write, "--payload-bytes", model->framing.payload_bytes, "of a full packet");
    list_number(file, write, "--header-bytes", model->framing.header_bytes, "of each packet, and all of a trimmed one");
    list_number(file, write, "--ack-packet-bytes", model->framing.ack_bytes, "of an ACK or a NACK");
    list_number(file, write, "--message-us", model->options->message_us, "a host's cost for each flow or message");
    list_number(file, write, "--base-rtt-ns", (double)model->base_rtt_ns,
                "the fabric's round trip, which presets scale to");
    list_number(file, write, "--window-packets", flow.window_packets, "the span of sequence numbers in flight");
    list_number(file, write, "--timeout-us", (double)flow.timeout_ns / 1000,
                "a packet with no answer is lost; 0: never");
    list_number(file, write, "--reorder-us", (double)flow.reorder_ns / 1000, "an overtaken packet is lost; 0: never");
}

void parameters_list(FILE *file, const struct model *model, parameter_writer *write)
{
    list_fabric(file, model, write);
    list_transport(file, model, write);
    const struct twill_cc_config *config = &model->wires[model->host_wire].cc;
    const struct twill_cc_parameter *parameter;
    for (size_t i = 0; (parameter = twill_cc_parameter_at(config, i)) != NULL; i++) {
        char value[TWILL_CC_VALUE_BYTES];
        twill_cc_config_get(config, value, sizeof value, parameter->name);
        write(file, parameter->name, value, parameter->help ? parameter->help : "");
    }
}

static void print_one(FILE *file, const char *name, const char *value, const char *help)
{
    fprintf(file, "  %-24s %-14s %s\n", name, value, help);
}

void parameters_print(const struct model *model)
{
    const struct twill_cc_config *config = &model->wires[model->host_wire].cc;
    printf("%s: %s\n", model->name, config->algorithm->summary ? config->algorithm->summary : "");
    for (size_t i = 0; i < config->algorithm->preset_count; i++)
        printf("%s%s%s", i ? ", " : "  presets: ", config->algorithm->presets[i],
               i + 1 == config->algorithm->preset_count ? "\n" : "");
    parameters_list(stdout, model, print_one);
}
