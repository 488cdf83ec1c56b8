%% @private Reads the node's memory, and the mailboxes that the sampler has seen to be long.
%%
%% It has a process of its own, since asking a process waits for as long as that is in a NIF.
-module(vmscope_gauges).

-export([start/2]).
-export([run/3]).

-type gauge() :: heap | mailbox.

%% The readings of a long recording are further apart.
-define(SHORTEST_MS, 200).
-define(LONGEST_MS, 2000).
-define(LONG_MAILBOX, 4).
-define(MOST_MAILBOXES, 16).
%% A mailbox that has been long is read so many times more.
-define(READINGS, 10).

-spec start(vmscope_session:session(), [gauge()]) -> pid().
start(Session, Gauges) ->
    spawn_opt(?MODULE, run, [self(), Session, Gauges], [{priority, high}]).

-spec run(pid(), vmscope_session:session(), [gauge()]) -> ok.
run(Owner, Session, Gauges) ->
    _ = monitor(process, Owner),
    loop(Owner, Session, Gauges, #{}, vmscope_nif:now_ns()).

loop(Owner, Session, Gauges, Followed, StartNs) ->
    Wanted = [Gauge || not vmscope_nif:is_paused(Session), Gauge <- Gauges],
    {Mailboxes, Next} =
        case lists:member(mailbox, Wanted) of
            true -> mailboxes(vmscope_nif:take_crowded(Session), Followed);
            false -> {[], #{}}
        end,
    Owner ! {self(), iolist_to_binary([Mailboxes | [heap() || lists:member(heap, Wanted)]])},
    AgeMs = (vmscope_nif:now_ns() - StartNs) div 1000000,
    receive
        {'DOWN', _, process, Owner, _} -> ok
    after min(?LONGEST_MS, max(?SHORTEST_MS, AgeMs div 256)) ->
        loop(Owner, Session, Gauges, Next, StartNs)
    end.

heap() ->
    try
        vmscope_notes:note(["heap", vmscope_nif:now_ns(), erlang:memory(total)])
    catch
        %% Its allocators are switched off.
        error:notsup -> []
    end.

mailboxes(Crowded, Followed) ->
    Lengths = [
        {Length, Pid, Left}
     || {Pid, Before} <- maps:to_list(maps:merge(maps:from_keys(Crowded, 0), Followed)),
        {message_queue_len, Length} <- [process_info(Pid, message_queue_len)],
        Left <- [if Length >= ?LONG_MAILBOX -> ?READINGS; true -> Before - 1 end],
        Left >= 0
    ],
    Longest = lists:sublist(lists:reverse(lists:sort(Lengths)), ?MOST_MAILBOXES),
    Records = [
        vmscope_notes:note(["mailbox", vmscope_nif:now_ns(), Number, Length, {bytes, Identity}])
     || {Length, Pid, _} <- Longest, {Number, <<_, _/binary>> = Identity} <- [vmscope_nif:identity(Pid)]
    ],
    {Records, maps:from_list([{Pid, Left} || {_, Pid, Left} <- Longest])}.
