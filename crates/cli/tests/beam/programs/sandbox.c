/* Stands in for a sandbox that forbids this system call. */
long process_vm_readv(void) { return -1; }
