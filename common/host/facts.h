/* Facts about a host, as names and values. docs/hosts.md lists the names.
 *
 * The readers need no privileges, do not allocate, and do not touch the GPU driver, which may be wedged. */
#pragma once

/* `error` is 0, or the errno that kept the fact from being read; `value` is then "". */
typedef void host_fact_visitor(void *context, const char *name, const char *value, int error);

/* `root` is the folder that holds proc, sys and dev: "" for this host. */
void host_facts_read(const char *root, host_fact_visitor *visit, void *context);

/* The same for this host, with another process's limits. */
void host_facts_read_for(int pid, host_fact_visitor *visit, void *context);
