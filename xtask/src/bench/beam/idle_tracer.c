/* An erl_tracer that wants every event and does nothing: what the VM itself costs. */
#include <erl_nif.h>

static ERL_NIF_TERM atom_trace;

static int load(ErlNifEnv *env, void **data, ERL_NIF_TERM info) {
    (void)data, (void)info;
    atom_trace = enif_make_atom(env, "trace");
    return 0;
}

static ERL_NIF_TERM accept_event(ErlNifEnv *env, int count, const ERL_NIF_TERM arguments[]) {
    (void)env, (void)count, (void)arguments;
    return atom_trace;
}

static ErlNifFunc functions[] = {{"enabled", 3, accept_event, 0}, {"trace", 5, accept_event, 0}};

ERL_NIF_INIT(tracers, functions, load, NULL, NULL, NULL)
