/* Finds processes by command line or by port. Each fails if it finds none. */
#pragma once

#include "host/process.h"

/* Leaves out this process, its ancestors, its children and every other perfglass. */
MUST_CHECK struct error *process_search_by_name(const char *pattern, int_list *pids);
/* All that hold a socket listening on the TCP port. */
MUST_CHECK struct error *process_search_by_port(int port, int_list *pids);
