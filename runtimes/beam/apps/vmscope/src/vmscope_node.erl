%% @private The process that profiles a running node for `vmscope record --node', or takes its
%% inventory for `vmscope heap'.
%%
%% It sends records only when its client asks, and stops when the client dies, falls silent
%% or has had its time.
-module(vmscope_node).

-export([load_library/2, serve/2]).

%% A connection that is cut without a word takes the distribution a minute to notice.
-define(SILENCE_MS, 15000).
-define(TICK_MS, 100).

-record(state, {
    client :: pid(),
    session :: vmscope_session:session(),
    notes :: vmscope_notes:notes(),
    observers :: vmscope_observers:observers(),
    limit :: vmscope_load_limit:limit(),
    heard_ms :: integer(),
    end_ms :: integer() | never
}).

%% @doc The file exists only while it is being loaded, in a folder that nobody else can write.
-spec load_library(file:filename(), binary()) -> ok | {error, unicode:chardata()}.
load_library(Parent, Bytes) ->
    Name = "vmscope-" ++ integer_to_list(rand:uniform(1 bsl 56), 36),
    Folder = filename:absname(filename:join(Parent, Name)),
    Library = filename:join(Folder, "vmscope_nif"),
    try
        ok = file:make_dir(Folder),
        try
            ok = file:change_mode(Folder, 8#700),
            ok = file:write_file(Library ++ ".so", Bytes, [exclusive, raw]),
            ok = vmscope_nif:load(Library)
        after
            file:del_dir_r(Folder)
        end
    catch
        error:{badmatch, {error, {nif, Text}}} -> {error, Text};
        error:{badmatch, {error, Reason}} -> {error, [Parent, ": ", file:format_error(Reason)]}
    end.

-spec serve(pid(), vmscope_request:request()) -> ok.
serve(Client, Request) ->
    true = group_leader(whereis(init), self()),
    _ = monitor(process, Client),
    case vmscope_request:values(mode, Request) of
        [<<"inventory">>] -> take_inventory(Client, Request);
        _ -> record(Client, Request)
    end.

take_inventory(Client, Request) ->
    %% Where these fail, processes go by what `process_info' says, and their heaps are in one piece.
    _ = vmscope_specimen:show(),
    _ = vmscope_exhibits:show(),
    Opening = vmscope_notes:inventory_opening(),
    announce(Client),
    send(Client, {records, [Opening, vmscope_inventory:take([], vmscope_request:has(labels, Request))]}).

announce(Client) ->
    {ok, Host} = inet:gethostname(),
    send(Client, {started, vmscope_nif:now_ns(), list_to_integer(os:getpid()), Host}).

record(Client, Request) ->
    Options = vmscope_request:options(Request),
    %% It must be able to stop a trace that has overloaded the node.
    _ = [process_flag(priority, high) || #{mode := exact} <- [Options]],
    {Opening, Opened} = vmscope_notes:opening(Options),
    case vmscope_session:start(Options) of
        {ok, Session} ->
            ok = vmscope_session:set_paused(Session, vmscope_request:has(paused, Request)),
            announce(Client),
            {Observers, Warnings} = vmscope_observers:start(Request, Options, Session),
            {First, Notes} = vmscope_notes:take(Session, Opened),
            send(Client, {records, [Opening, First, vmscope_request:notes(Request), Warnings]}),
            loop(#state{
                client = Client,
                session = Session,
                notes = Notes,
                observers = Observers,
                limit = vmscope_load_limit:new(Request),
                heard_ms = now_ms(),
                end_ms = end_ms(Request)
            });
        {error, Reason} ->
            send(Client, {failed, Reason})
    end.

end_ms(Request) ->
    case vmscope_request:values(duration_ms, Request) of
        [Duration] -> now_ms() + binary_to_integer(Duration);
        [] -> never
    end.

loop(#state{session = Session} = State) ->
    receive
        drain ->
            check(drain(State#state{heard_ms = now_ms()}));
        {paused, Paused} ->
            ok = vmscope_session:set_paused(Session, Paused),
            loop(State);
        stop ->
            finish(State);
        {vmscope_captured, Session} ->
            finish(State);
        {'DOWN', _, process, _, _} ->
            stop(State)
    after ?TICK_MS -> check(State)
    end.

check(#state{limit = Limit, heard_ms = Heard, end_ms = End} = State) ->
    Silence = "vmscope did not answer for a while, so the node ended its recording early.",
    case {vmscope_load_limit:check(Limit), now_ms()} of
        {{exceeded, Warning}, _} -> finish(Warning, State);
        {_, Now} when End =/= never, Now >= End -> finish(State);
        {_, Now} when Now >= Heard + ?SILENCE_MS -> finish(vmscope_notes:warning("node-lost", Silence), State);
        {{ok, Next}, _} -> loop(State#state{limit = Next})
    end.

now_ms() -> erlang:monotonic_time(millisecond).

stop(#state{session = Session, observers = Observers}) ->
    ok = vmscope_observers:stop(Observers),
    vmscope_session:stop(Session).

finish(Warning, #state{client = Client} = State) ->
    ok = stop(State),
    send(Client, {records, Warning}),
    finish(State).

finish(State) ->
    ok = stop(State),
    _ = drain(State),
    ok.

drain(#state{client = Client, session = Session, notes = Notes} = State) ->
    Drained = vmscope_session:drain(Session),
    {Described, Next} = vmscope_notes:take(Session, Notes),
    send(Client, {records, [Drained, vmscope_observers:take(State#state.observers), Described]}),
    State#state{notes = Next}.

send(Client, Message) ->
    _ = erlang:send(Client, {self(), Message}, [noconnect]),
    ok.
