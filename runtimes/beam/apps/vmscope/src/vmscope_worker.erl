%% @private Does a profiler's work in a process of its own. The caller has no link to it, and no
%% monitor while the profiled code runs, so that code finds its process as it would be anyway.
-module(vmscope_worker).

-export([apply/3, await/1]).

-compile({no_auto_import, [apply/3]}).

-dialyzer({no_return, start/1}).

-export_type([job/1]).

%% Starts a session for the caller. The fun that it gives back works until it receives
%% `vmscope_finish' or the caller's `DOWN', and then stops the session and makes the output.
-type job(Output) :: fun(
    (Caller :: pid()) -> {ok, vmscope_session:session(), fun(() -> Output)} | {error, term()}
).

%% @doc Calls `Fun' in this process, under the job's session. The job ends even if it raises.
-spec apply(function(), [term()], job(Output)) ->
    {ok, Value :: term(), Output | {error, term()}} | {error, term()}.
apply(Fun, Args, Job) ->
    {Worker, Monitor} = start(fun(Caller) -> serve(Job(Caller), Caller) end),
    receive
        {Worker, started, Session} ->
            true = demonitor(Monitor, [flush]),
            try vmscope_session:apply(Session, Fun, Args) of
                Value -> {ok, Value, finish(Worker)}
            catch
                Class:Reason:Stack ->
                    _ = finish(Worker),
                    erlang:raise(Class, Reason, Stack)
            end;
        {'DOWN', Monitor, process, _, Reason} ->
            result(Reason)
    end.

serve({ok, Session, Work}, Caller) ->
    Caller ! {self(), started, Session},
    Work();
serve({error, _} = Error, _Caller) ->
    Error.

finish(Worker) ->
    Monitor = monitor(process, Worker),
    Worker ! vmscope_finish,
    wait(Monitor).

%% @doc Waits for work that stops by itself, or at the caller's `DOWN'.
-spec await(fun((Caller :: pid()) -> Output)) -> Output | {error, term()}.
await(Work) ->
    {_, Monitor} = start(Work),
    wait(Monitor).

start(Work) ->
    Caller = self(),
    spawn_monitor(fun() -> work(Work, Caller) end).

-spec work(fun((pid()) -> term()), pid()) -> no_return().
work(Work, Caller) ->
    _ = monitor(process, Caller),
    case vmscope_nif:load() of
        ok -> exit({shutdown, {result, Work(Caller)}});
        {error, _} = Error -> exit({shutdown, {result, Error}})
    end.

wait(Monitor) ->
    receive
        {'DOWN', Monitor, process, _, Reason} -> result(Reason)
    end.

result({shutdown, {result, Result}}) -> Result;
result(Crash) -> {error, {profiler_failed, Crash}}.
