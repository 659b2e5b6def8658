#pragma once
#pragma GCC visibility push(hidden)

const char *fabric_folder(void);
int host_number(void);
void node_opened(int fd, int device);

#pragma GCC visibility pop
