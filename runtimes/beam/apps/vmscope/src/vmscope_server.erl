%% @private Sets the trace flags and patterns for all of a node's traced sessions, here called
%% runs, and takes them away when the last has ended or lost its owner.
%%
%% It lives only as long as there are runs. No supervisor has it, since a node that is attached
%% to has no `vmscope' application, and it must outlive whatever it cleans up after.
-module(vmscope_server).
-behaviour(gen_server).

-export([start_run/1, stop_run/2]).
-export([init/1, handle_call/3, handle_cast/2, handle_info/2, terminate/2]).

%% How often it looks for newly loaded modules, where a run needs to know of them.
-define(TICK_MS, 50).
%% Whoever started it may die before asking for anything.
-define(FIRST_REQUEST_MS, 2000).
%% All code passes through this function, and with this state the tracer notes its source.
-define(LOADER, {erts_internal, prepare_loading, 2}).
-define(LOADING, -2).

-record(run, {
    id :: pos_integer(),
    session :: vmscope_session:session(),
    owner :: pid(),
    monitor :: reference(),
    options :: vmscope_session:options(),
    loans = [] :: [vmscope_trace:loan()]
}).

-record(state, {
    trace :: vmscope_trace:trace(),
    runs = [] :: [#run{}],
    %% The match specification that every module has, if they all have one.
    everywhere = none :: vmscope_trace:spec() | none
}).

-type state() :: #state{}.

-spec start_run(vmscope_session:options()) -> {ok, vmscope_session:session()} | {error, term()}.
start_run(Options) ->
    Server =
        case gen_server:start({local, ?MODULE}, ?MODULE, [], [{spawn_opt, [{priority, high}]}]) of
            {ok, New} -> New;
            {error, {already_started, Running}} -> Running
        end,
    case call(Server, {start, Options}) of
        gone -> start_run(Options);
        Reply -> Reply
    end.

-spec stop_run(pid(), vmscope_session:session()) -> ok.
stop_run(Server, Session) ->
    _ = call(Server, {stop, Session}),
    ok.

%% If the request leaves the server without runs, it returns when the server has gone.
call(Server, Request) ->
    Monitor = monitor(process, Server),
    try gen_server:call(Server, Request, infinity) of
        {last, Reply} ->
            receive
                {'DOWN', Monitor, process, _, _} -> Reply
            end;
        {more, Reply} ->
            Reply
    catch
        exit:{Reason, _} when Reason =:= normal; Reason =:= noproc -> gone
    after
        demonitor(Monitor, [flush])
    end.

-spec init([]) -> {ok, state(), timeout()}.
init([]) ->
    %% An application that stops kills the processes that have its group leader.
    true = group_leader(whereis(init), self()),
    Trace = vmscope_trace:open(),
    ok = vmscope_calibration:run(Trace),
    {ok, #state{trace = Trace}, ?FIRST_REQUEST_MS}.

-spec handle_call(term(), gen_server:from(), state()) ->
    {reply, term(), state(), timeout()} | {stop, normal, term(), state()}.
handle_call({start, Given}, {Owner, _}, State) ->
    Options = Given#{except => [self(), Owner | maps:get(except, Given, [])]},
    {Reply, Next} = start(Owner, Options, State),
    reply(Reply, Next);
handle_call({stop, Session}, _From, State) ->
    reply(ok, stop(#run.session, Session, State)).

reply(Reply, #state{runs = []} = State) -> {stop, normal, {last, Reply}, State};
reply(Reply, State) -> {reply, {more, Reply}, State, timeout(State)}.

-spec handle_cast(term(), state()) -> {noreply, state(), timeout()} | {stop, normal, state()}.
handle_cast(_Unknown, State) ->
    go_on(State).

-spec handle_info(term(), state()) -> {noreply, state(), timeout()} | {stop, normal, state()}.
handle_info({'DOWN', Monitor, process, _, _}, State) ->
    go_on(stop(#run.monitor, Monitor, State));
handle_info({captured, Id}, #state{runs = Runs} = State) ->
    _ = [Run#run.owner ! {vmscope_captured, Run#run.session} || Run <- Runs, Run#run.id =:= Id],
    go_on(stop(#run.id, Id, State));
handle_info(timeout, State) ->
    go_on(rearm(untrace_strays(State)));
handle_info(_Unknown, State) ->
    go_on(State).

go_on(#state{runs = []} = State) -> {stop, normal, State};
go_on(State) -> {noreply, State, timeout(State)}.

timeout(State) ->
    case any_has(modules, State) orelse any_has(capture, State) of
        true -> ?TICK_MS;
        false -> infinity
    end.

any_has(Key, #state{runs = Runs}) ->
    lists:any(fun(#run{options = Options}) -> is_map_key(Key, Options) end, Runs).

-spec terminate(term(), state()) -> ok.
terminate(_Reason, #state{runs = Runs} = State) ->
    #state{trace = Trace} = lists:foldl(fun release/2, State, Runs),
    ok = vmscope_trace:close(Trace),
    vmscope_nif:forget_retired().

start(Owner, #{capture := #{function := MFA}} = Options, #state{runs = Runs} = State) ->
    case [Run || #run{options = #{capture := #{function := F}}} = Run <- Runs, F =:= MFA] of
        [] -> arm(add(Owner, Options, State));
        [_] -> {{error, {already_captured, MFA}}, State}
    end;
start(Owner, Options, State) ->
    #state{runs = [Run | _]} = Next = add(Owner, Options, State),
    {{ok, Run#run.session}, Next}.

arm(#state{trace = Trace, runs = [Run | _]} = State) ->
    #run{id = Id, options = #{capture := Capture}} = Run,
    case vmscope_capture:arm(Trace, Id, Capture) of
        {true, Armed} ->
            {{ok, Run#run.session}, State#state{trace = Armed}};
        {false, Armed} ->
            Error = {no_function, map_get(function, Capture)},
            {{error, Error}, stop(#run.id, Id, State#state{trace = Armed})}
    end.

rearm(#state{trace = Trace, runs = Runs} = State) ->
    Captures = [{Id, Capture} || #run{id = Id, options = #{capture := Capture}} <- Runs],
    Rearm = fun({Id, Capture}, Before) -> vmscope_capture:rearm(Before, Id, Capture) end,
    State#state{trace = lists:foldl(Rearm, Trace, Captures)}.

add(Owner, Options, #state{trace = Trace, runs = Runs} = State) ->
    Id = erlang:unique_integer([positive]),
    StreamGc = is_map_key(stream_to, Options) andalso not vmscope_trace:others_trace_gc(Trace),
    Session = vmscope_nif:start_tracer(Id, Options#{stream_gc => StreamGc}),
    warn_of_method(Session),
    Run = #run{
        id = Id,
        session = Session,
        owner = Owner,
        monitor = monitor(process, Owner),
        options = Options,
        loans = follow(Trace, Session, Options)
    },
    set_patterns(State#state{runs = [Run | Runs], trace = watch_loading(Trace, Options)}).

%% A program may halt just after it has loaded a module, before `vmscope_notes' has had a turn.
watch_loading(Trace, #{recorder := true}) ->
    element(2, vmscope_trace:meta(Trace, ?LOADER, ?LOADING, []));
watch_loading(Trace, #{}) ->
    Trace.

unwatch_loading(Trace, #{recorder := true}) -> vmscope_trace:remove_meta(Trace, ?LOADER);
unwatch_loading(Trace, #{}) -> Trace.

warn_of_method(Session) ->
    ok = vmscope_nif:warn(Session, <<"tracing-overhead">>, <<
        "Tracing inflates call-heavy code: each call costs some hundred nanoseconds, which is "
        "included in the times. Trust the counts and the waits, and sample to compare running "
        "times."
    >>),
    vmscope_nif:has_layout() orelse
        vmscope_nif:warn(Session, <<"stacks-inferred">>, <<
            "Stacks are inferred from trace events alone. Some may be wrong after an exception in "
            "mutual recursion or with a module filter, and some preemption may show as sleep."
        >>).

follow(_Trace, _Session, #{capture := _}) ->
    [];
follow(Trace, Session, #{process := Pid}) ->
    ok = vmscope_nif:follow(Session, Pid, registered_name(Pid)),
    [vmscope_trace:borrow(Trace, Pid)];
follow(Trace, Session, #{except := Except}) ->
    New = vmscope_trace:follow_new(Trace, true),
    Existing = [
        begin
            ok = vmscope_nif:follow(Session, Pid, registered_name(Pid)),
            vmscope_trace:follow(Trace, Pid)
        end
     || Pid <- processes() -- Except
    ],
    _ =
        lists:member(taken, [New | Existing]) andalso
            vmscope_nif:warn(Session, <<"already-traced">>, <<
                "Processes that have another tracer are left out: before OTP 27 there is only one."
            >>),
    [].

registered_name(Pid) ->
    [Name || {registered_name, Name} <- [process_info(Pid, registered_name)]].

set_patterns(#state{trace = Trace, everywhere = Everywhere} = State) ->
    Spec = vmscope_trace:spec(Trace, any_has(stream_to, State) orelse not vmscope_nif:has_layout()),
    ok = vmscope_trace:calls(Trace, on_load, Spec),
    case [Run || Run <- State#state.runs, not is_map_key(modules, Run#run.options)] of
        [] ->
            Shown = [Module || Module <- erlang:loaded(), is_shown(Module, State)],
            lists:foreach(fun(M) -> vmscope_trace:calls(Trace, {module, M}, Spec) end, Shown),
            State#state{everywhere = none};
        _ when Spec =:= Everywhere ->
            State;
        _ ->
            ok = vmscope_trace:calls(Trace, {module, '_'}, Spec),
            State#state{everywhere = Spec}
    end.

is_shown(Module, #state{runs = Runs}) ->
    lists:any(
        fun
            (#run{options = #{capture := #{local := true, function := {M, _, _}}}}) when
                M =:= Module
            ->
                true;
            (#run{session = Session}) ->
                vmscope_nif:shows(Session, Module)
        end,
        Runs
    ).

untrace_strays(#state{trace = Trace, runs = Runs} = State) ->
    Strays = lists:usort([M || Run <- Runs, M <- vmscope_nif:take_strays(Run#run.session)]),
    case [Module || Module <- Strays, not is_shown(Module, State)] of
        [] ->
            State;
        Unwanted ->
            lists:foreach(fun(M) -> vmscope_trace:calls(Trace, {module, M}, false) end, Unwanted),
            State#state{everywhere = none}
    end.

stop(Field, Value, #state{runs = Runs} = State) ->
    case lists:keyfind(Value, Field, Runs) of
        false -> State;
        Run -> release(Run, State)
    end.

%% The run's processes drop their flags by themselves, unless another run follows them.
release(#run{options = Options} = Run, #state{trace = Trace, runs = Runs} = State) ->
    ok = vmscope_nif:stop(Run#run.session),
    true = demonitor(Run#run.monitor, [flush]),
    lists:foreach(fun vmscope_trace:give_back/1, Run#run.loans),
    Rest = lists:keydelete(Run#run.id, #run.id, Runs),
    _ = lists:any(fun follows_everyone/1, Rest) orelse vmscope_trace:follow_new(Trace, false),
    Unwatched = unwatch_loading(Trace, Options),
    case Options of
        #{capture := Capture} ->
            State#state{runs = Rest, trace = vmscope_capture:disarm(Unwatched, Capture)};
        #{} ->
            State#state{runs = Rest, trace = Unwatched}
    end.

follows_everyone(#run{options = Options}) ->
    not (is_map_key(process, Options) orelse is_map_key(capture, Options)).
