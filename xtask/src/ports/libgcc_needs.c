/* For `__builtin_cpu_supports`, which no program here asks of libgcc_s. */
unsigned __cpu_model[4];

int __cpu_indicator_init(void)
{
    return 0;
}
