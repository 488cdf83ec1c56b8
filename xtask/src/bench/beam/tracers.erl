%% Runs a workload under one tracer, and prints the seconds until its profile was complete.
-module(tracers).
-export([main/1, enabled/3, trace/5]).

-define(EVENTS, [call, return_to, arity, running, garbage_collection, procs, set_on_spawn]).

-spec main([string()]) -> no_return().
main([Tracer, Name, Times]) ->
    Once = workloads:prepare(list_to_atom(Name)),
    Once(),
    Work = fun() -> lists:foreach(fun(_) -> Once() end, lists:seq(1, list_to_integer(Times))) end,
    %% Loads the tracer's own code.
    _ = run(list_to_atom(Tracer), fun() -> ok end),
    {Microseconds, _} = timer:tc(fun() -> run(list_to_atom(Tracer), Work) end),
    io:format("~n~f~n", [Microseconds / 1.0e6]),
    halt().

run(plain, Work) ->
    Work();
run(idle, Work) ->
    idle(Work, []);
run(idle_with_caller, Work) ->
    idle(Work, [{'_', [], [{message, {caller}}]}]);
run(vmscope, Work) ->
    {ok, ok, _} = vmscope:profile(Work, #{mode => exact, output => scratch("exact"), force => true});
run(eprof, Work) ->
    {ok, ok} = eprof:profile(Work);
run(fprof_trace, Work) ->
    fprof(Work, fun(_File) -> ok end);
run(fprof, Work) ->
    fprof(Work, fun(File) -> fprof:profile(file, File) end).

fprof(Work, Read) ->
    ok = fprof:apply(Work, [], [{file, scratch("fprof")}]),
    ok = Read(scratch("fprof")),
    ok = file:delete(scratch("fprof")).

idle(Work, Spec) ->
    _ = erlang:load_nif(scratch("idle_tracer"), 0),
    erlang:trace_pattern({'_', '_', '_'}, Spec, [local]),
    1 = erlang:trace(self(), true, [{tracer, ?MODULE, 0} | ?EVENTS]),
    Work(),
    erlang:trace(self(), false, [all]),
    erlang:trace_pattern({'_', '_', '_'}, false, [local]).

scratch(Name) -> filename:join(filename:dirname(code:which(?MODULE)), Name).

-spec enabled(atom(), term(), term()) -> trace.
enabled(_Tag, _State, _Tracee) -> erlang:nif_error(not_loaded).

-spec trace(atom(), term(), term(), term(), map()) -> trace.
trace(_Tag, _State, _Tracee, _Subject, _Options) -> erlang:nif_error(not_loaded).
