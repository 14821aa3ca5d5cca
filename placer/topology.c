#include "placer/topology.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"

static const char *const KINDS[LS_BACKENDS] = {"cpu", "gpu"};

static bool skip(const char **text, const char *prefix) {
    if (!ls_same_start(*text, prefix, strlen(prefix))) return false;
    *text += strlen(prefix);
    return true;
}

loomstep_status ls_device_parse(const char *text, ls_device_id *id, loomstep_error *err) {
    enum { HIGHEST_INDEX = 9999 };
    static const char *const OPTIONAL_PARTS[] = {"/job:localhost", "/replica:0", "/task:0", "/", "device:"};
    const char *at = text + strspn(text, " ");
    for (int i = 0; i < LS_COUNT(OPTIONAL_PARTS); i++) skip(&at, OPTIONAL_PARTS[i]);
    bool gpu = skip(&at, "gpu") || skip(&at, "cuda");
    if (gpu || skip(&at, "cpu")) {
        char *end = (char *)at;
        long index = at[0] == ':' && isdigit((unsigned char)at[1]) ? strtol(at + 1, &end, 10) : 0;
        *id = (ls_device_id){gpu ? LS_CUDA : LS_CPU, (int)LS_MIN(index, HIGHEST_INDEX)};
        if (end[strspn(end, " ")] == '\0' && index <= HIGHEST_INDEX) return LOOMSTEP_OK;
    }
    return ls_reject(err, "'%s' is not a device name; write gpu:0, cpu:0 or /device:GPU:0", text);
}

loomstep_status ls_device_parse_list(const char *list, ls_device_id *ids, int *count, loomstep_error *err) {
    *count = 0;
    do {
        size_t length = strcspn(list, ",");
        char name[128];
        if (length >= sizeof name) return ls_reject(err, "'%.40s...' is too long for a device name", list);
        snprintf(name, sizeof name, "%.*s", (int)length, list);
        if (*count == LS_MAX_DEVICES) return ls_reject(err, "more than %d devices are listed", LS_MAX_DEVICES);
        LS_TRY(ls_device_parse(name, &ids[*count], err));
        for (int i = 0; i < *count; i++)
            if (ls_same_device(ids[i], ids[*count]))
                return ls_reject(err, "%s is listed twice", ls_device_short_name(ids[i]).text);
        ++*count;
        list += length;
    } while (*list++);
    return LOOMSTEP_OK;
}

ls_label ls_device_short_name(ls_device_id id) {
    ls_label label;
    snprintf(label.text, sizeof label.text, "%s:%d", KINDS[id.kind], id.index);
    return label;
}

ls_label ls_device_full_name(ls_device_id id) {
    ls_label label;
    snprintf(label.text, sizeof label.text, "/job:localhost/replica:0/task:0/device:%s:%d",
             id.kind == LS_CUDA ? "GPU" : "CPU", id.index);
    return label;
}

int ls_topology_find(const ls_topology *topology, ls_device_id id) {
    for (int i = 0; i < topology->device_count; i++)
        if (ls_same_device(topology->devices[i].id, id)) return i;
    return -1;
}

const char *ls_endpoint_name(const ls_topology *topology, int endpoint) {
    return endpoint == LS_HOST ? "host" : topology->devices[endpoint].name;
}

ls_label ls_topology_names(const ls_topology *topology) {
    ls_label label = {""};
    for (int i = 0; i < topology->device_count; i++) {
        size_t used = strlen(label.text);
        snprintf(label.text + used, sizeof label.text - used, "%s%s", i ? ", " : "", topology->devices[i].name);
    }
    return label;
}
