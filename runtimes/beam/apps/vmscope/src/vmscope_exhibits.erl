%% @private Three processes of which all is known. From them the NIF learns to read any process: its
%% state, its stack, its monitors and its heap.
-module(vmscope_exhibits).

-export([show/0]).

-dialyzer({no_return, [host/0, try_show/1]}).

%% No other field of a process is likely to have one of these numbers.
-define(MESSAGES, 137).
-define(UNSEEN_MESSAGES, 141).
-define(BINARY_BYTES, 98760).
-define(PIECE_BYTES, 120).
-define(FIRST_MESSAGE, 4711).

%% @doc After `vmscope_specimen:show/0'. Does nothing once it has succeeded. The error is the check
%% that has failed.
-spec show() -> ok | {error, binary()}.
show() ->
    case {vmscope_nif:has_studied(), vmscope_nif:knows_processes()} of
        {false, _} -> {error, <<"a process">>};
        {true, true} -> ok;
        {true, false} -> try_show(3)
    end.

%% Someone may have woken an exhibit, or collected its garbage.
try_show(Attempts) ->
    {Pid, Monitor} = spawn_opt(fun host/0, [monitor, {priority, high}]),
    receive
        {'DOWN', Monitor, process, Pid, {studied, nil}} -> ok;
        {'DOWN', Monitor, process, Pid, _} when Attempts > 1 -> try_show(Attempts - 1);
        {'DOWN', Monitor, process, Pid, {studied, What}} -> {error, What};
        {'DOWN', Monitor, process, Pid, _} -> {error, <<"vmscope's own processes">>}
    end.

%% Its exit takes the others along.
-spec host() -> no_return().
host() ->
    Host = self(),
    Options = [link, {priority, high}, {message_queue_data, off_heap}, {fullsweep_after, 100}],
    Sleeper = spawn_opt(fun sleep/0, Options),
    Listener = spawn_opt(fun() -> listen(Host) end, [{min_heap_size, 2000} | Options]),
    Monitor = receive {Listener, Reference} -> Reference end,
    lists:foreach(fun await/1, [Listener, Sleeper]),
    [{_, Stack}, {_, Heap}] = process_info(Listener, [stack_size, garbage_collection_info]),
    await(Listener),
    {reductions, Reductions} = process_info(Listener, reductions),
    Size = fun(Key) -> element(2, lists:keyfind(Key, 1, Heap)) end,
    Maps = [maps:from_list([{Key, {Key}} || Key <- lists:seq(1, Keys)]) || Keys <- [5, 40, 300]],
    Proof = {Maps, math:sqrt(Stack), Reductions bsl 100},
    Exhibits = #{
        process_limit => erlang:system_info(process_limit),
        host => Host,
        listener => Listener,
        sleeper => Sleeper,
        monitor => Monitor,
        reductions => Reductions,
        heap_size => Size(heap_block_size),
        stack_size => Stack,
        recent_size => Size(recent_size),
        old_heap_size => Size(old_heap_block_size),
        binaries_size => Size(bin_vheap_size),
        first_message => ?FIRST_MESSAGE,
        messages => ?MESSAGES,
        unseen_messages => ?UNSEEN_MESSAGES,
        terms => {hd(Maps), Size, binary()},
        proof => {Proof, erts_debug:flat_size(Proof)}
    },
    _ = [Sleeper ! Number || Number <- lists:seq(1, ?UNSEEN_MESSAGES)],
    %% It puts all of the terms in one place.
    true = erlang:garbage_collect(),
    exit({studied, vmscope_nif:study_exhibits(Exhibits)}).

await(Pid) ->
    case process_info(Pid, status) of
        {status, waiting} -> ok;
        {status, _} -> receive after 1 -> await(Pid) end
    end.

sleep() ->
    _ = process_flag(priority, low),
    receive after 3600000 -> ok end.

listen(Host) ->
    Collect = fun() -> erlang:garbage_collect(self(), [{type, minor}]) end,
    Old = lists:seq(1, 50),
    _ = [self() ! ?FIRST_MESSAGE + Number || Number <- lists:seq(0, ?MESSAGES - 1)],
    _ = [erlang:bump_reductions(4000) || _ <- lists:seq(1, 30)],
    _ = [Collect(), Collect()],
    Recent = [binary() | lists:seq(1, 30)],
    _ = Collect(),
    Host ! {self(), monitor(process, Host)},
    _ = process_flag(priority, normal),
    receive
        never -> {Old, Recent}
    end.

%% No literal, and much quicker than copies of one byte.
binary() -> binary:copy(<<0:(8 * ?PIECE_BYTES)>>, ?BINARY_BYTES div ?PIECE_BYTES).
