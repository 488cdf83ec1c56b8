%% @private What one process or table holds. Nothing that may be large is copied to find out.
-module(vmscope_holdings).

-export([of_process/1, of_table/2, identity/1]).

-export_type([parts/0]).

%% Bytes. A binary that a mailbox or a table refers to counts in full, whoever shares it.
-type parts() :: #{
    process | heap | binaries | mailbox | mailbox_binaries | dictionary => non_neg_integer(),
    {table | table_binaries, Name :: atom()} => non_neg_integer()
}.

%% A smaller heap is not searched for its dictionary.
-define(LARGE_BYTES, 65536).
%% A process without links or monitors, apart from its heap; and a message, apart from its term.
-define(PROCESS_BYTES, 800).
-define(MESSAGE_BYTES, 40).
%% The list of a process's binaries is asked for only if it cannot be longer than this.
-define(MOST_BINARIES, 250000).
-define(SAMPLED_KEYS, 100).

%% @doc It waits for as long as the process is in a NIF or a collection.
-spec of_process(pid()) -> parts() | gone.
of_process(Pid) ->
    case process_info(Pid, [message_queue_len, memory, garbage_collection_info]) of
        [{_, Messages}, {_, Memory}, {_, Sizes}] ->
            Bytes = fun(Keys) -> bytes(lists:sum([Words || Key <- Keys, {_, Words} <- [lists:keyfind(Key, 1, Sizes)]])) end,
            Heaps = min(Memory, Bytes([heap_block_size, old_heap_block_size, mbuf_size])),
            Own = if Messages > 0 -> min(?PROCESS_BYTES, Memory - Heaps); true -> Memory - Heaps end,
            {Terms, Referred} = messages(Pid, Messages),
            %% The terms of messages may be on the heap.
            Mailbox = min(Memory - Own, max(Memory - Heaps - Own, Terms)),
            Dictionary = dictionary(Pid, Memory - Own - Mailbox),
            #{
                process => Own,
                heap => Memory - Own - Mailbox - Dictionary,
                dictionary => Dictionary,
                mailbox => Mailbox,
                mailbox_binaries => Referred,
                binaries => binaries(Pid, Bytes([bin_vheap_size, bin_old_vheap_size]), Heaps)
            };
        undefined ->
            gone
    end.

bytes(Words) -> Words * erlang:system_info(wordsize).

messages(Pid, Count) ->
    case Count > 0 andalso vmscope_nif:knows_heaps() andalso vmscope_nif:weigh_message(Pid) of
        {Bytes, Binaries} -> {Count * (Bytes + ?MESSAGE_BYTES), Count * Binaries};
        false -> {0, 0}
    end.

dictionary(Pid, Heap) ->
    case Heap >= ?LARGE_BYTES andalso vmscope_nif:knows_heaps() of
        true -> min(Heap, vmscope_nif:weigh_dictionary(Pid));
        false -> 0
    end.

%% Those who share a binary each get a part of it. One that is being appended to may not be listed.
binaries(_Pid, 0, _Heaps) ->
    0;
binaries(Pid, Bytes, Heaps) when Bytes div 64 =< ?MOST_BINARIES; Heaps div 48 =< ?MOST_BINARIES ->
    Listed = [{Size, Holders} || {binary, All} <- [process_info(Pid, binary)], {_, Size, Holders} <- All],
    Unlisted = max(0, Bytes - lists:sum([Size || {Size, _} <- Listed])),
    Unlisted + lists:sum([Size div max(1, Holders) || {Size, Holders} <- Listed]);
binaries(_Pid, Bytes, _Heaps) ->
    Bytes.

%% @doc With its owner. The binaries of its first keys stand for those of all.
-spec of_table(ets:table(), WithBinaries :: boolean()) -> {pid(), parts()} | gone.
of_table(Table, WithBinaries) ->
    case [ets:info(Table, Item) || Item <- [owner, name, memory, size]] of
        [Owner, Name, Words, Objects] when is_pid(Owner), is_integer(Words), is_integer(Objects) ->
            Binaries = [{{table_binaries, Name}, table_binaries(Table, Objects)} || WithBinaries, Objects > 0],
            {Owner, maps:from_list([{{table, Name}, bytes(Words)} | Binaries])};
        _ ->
            gone
    end.

%% `ets:info(Table, binary)' is made of these calls, and would list the whole table. In a bag, one
%% key may have all of the objects.
table_binaries(Table, Objects) ->
    try
        _ = erts_internal:ets_super_user(true),
        case lists:member(ets:info(Table, type), [set, ordered_set]) of
            true -> Objects * mean_binaries(Table, erts_internal:ets_raw_first(Table), 0, 0);
            false -> 0
        end
    catch
        %% A key has just been deleted, or this release does it in another way.
        error:_ -> 0
    after
        erts_internal:ets_super_user(false)
    end.

mean_binaries(_Table, Key, Keys, Bytes) when Key =:= '$end_of_table'; Keys =:= ?SAMPLED_KEYS ->
    Bytes div max(1, Keys);
mean_binaries(Table, Key, Keys, Bytes) ->
    Shares = [Size div max(1, Holders) || {_, Size, Holders} <- erts_internal:ets_lookup_binary_info(Table, Key)],
    mean_binaries(Table, erts_internal:ets_raw_next(Table, Key), Keys + 1, Bytes + lists:sum(Shares)).

%% @doc Its number, and the texts of its identity: pid, group leader, registered name, the three
%% parts of its initial call, and label.
-spec identity(pid()) -> {non_neg_integer(), [binary()]} | gone.
identity(Pid) ->
    case vmscope_nif:knows_processes() andalso vmscope_nif:identity(Pid) of
        {Number, <<_, _/binary>> = Identity} ->
            {Number, lists:sublist(binary:split(Identity, <<0>>, [global]), 7)};
        _ ->
            asked_identity(Pid, process_info(Pid, [group_leader, registered_name, initial_call]))
    end.

asked_identity(Pid, [{_, Leader}, {_, Name}, {_, {Module, Function, Arity}}]) ->
    Pids = [list_to_binary(pid_to_list(Any)) || Any <- [Pid, Leader]],
    Atoms = [if Atom =:= [] -> <<>>; true -> atom_to_binary(Atom) end || Atom <- [Name, Module, Function]],
    {binary:decode_unsigned(binary_part(erlang:md5(hd(Pids)), 0, 7)), Pids ++ Atoms ++ [integer_to_binary(Arity), <<>>]};
asked_identity(_Pid, undefined) ->
    gone.
