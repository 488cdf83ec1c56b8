%% @private The process that profiles a running node for `vmscope record --node'.
%%
%% It sends records only when its client asks, and stops when the client dies, falls silent
%% or has had its time.
-module(vmscope_node).

-export([load_library/2, serve/2]).

%% A connection that is cut without a word takes the distribution a minute to notice.
-define(SILENCE_MS, 15000).

-record(state, {
    client :: pid(),
    session :: vmscope_session:session(),
    notes :: vmscope_notes:notes(),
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
    case vmscope_session:start(vmscope_request:options(Request)) of
        {ok, Session} ->
            ok = vmscope_session:set_paused(Session, vmscope_request:values(paused, Request) =/= []),
            {ok, Host} = inet:gethostname(),
            send(Client, {started, vmscope_nif:now_ns(), list_to_integer(os:getpid()), Host}),
            %% The first note of a VM defines its process, so it must be the one with the version.
            {First, Notes} = vmscope_notes:take(Session, vmscope_notes:new()),
            send(Client, {records, [First, vmscope_request:notes(Request)]}),
            loop(#state{client = Client, session = Session, notes = Notes, end_ms = end_ms(Request)});
        {error, Reason} ->
            send(Client, {failed, Reason})
    end.

end_ms(Request) ->
    case vmscope_request:values(duration_ms, Request) of
        [Duration] -> erlang:monotonic_time(millisecond) + binary_to_integer(Duration);
        [] -> never
    end.

loop(#state{session = Session} = State) ->
    receive
        drain ->
            loop(drain(State));
        {paused, Paused} ->
            ok = vmscope_session:set_paused(Session, Paused),
            loop(State);
        stop ->
            finish(State);
        {vmscope_captured, Session} ->
            finish(State);
        {'DOWN', _, process, _, _} ->
            vmscope_session:stop(Session)
    after min(?SILENCE_MS, left_ms(State)) ->
        Silence = "vmscope did not answer for a while, so the node ended its recording early.",
        Warning = [vmscope_notes:warning("node-lost", Silence) || left_ms(State) > 0],
        ok = vmscope_session:stop(Session),
        send(State#state.client, {records, iolist_to_binary(Warning)}),
        finish(State)
    end.

left_ms(#state{end_ms = never}) -> ?SILENCE_MS;
left_ms(#state{end_ms = End}) -> max(0, End - erlang:monotonic_time(millisecond)).

finish(#state{session = Session} = State) ->
    ok = vmscope_session:stop(Session),
    _ = drain(State),
    ok.

drain(#state{client = Client, session = Session, notes = Notes} = State) ->
    Drained = vmscope_session:drain(Session),
    {Described, Next} = vmscope_notes:take(Session, Notes),
    send(Client, {records, [Drained, Described]}),
    State#state{notes = Next}.

send(Client, Message) ->
    _ = erlang:send(Client, {self(), Message}, [noconnect]),
    ok.
