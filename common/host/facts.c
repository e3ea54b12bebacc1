#include "common/host/facts.h"

#include "common/host/network.h"
#include "common/host/pci.h"
#include "common/host/system.h"

static void read_all(const struct host_reader *reader) {
    host_read_system(reader);
    host_read_pci(reader);
    host_read_network(reader);
}

void host_facts_read(const char *root, host_fact_visitor *visit, void *context) {
    read_all(&(struct host_reader){.root = root, .visit = visit, .context = context});
}

void host_facts_read_for(int pid, host_fact_visitor *visit, void *context) {
    read_all(&(struct host_reader){.root = "", .visit = visit, .context = context, .pid = pid});
}
