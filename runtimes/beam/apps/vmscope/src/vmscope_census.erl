%% @private For `vmscope top': the processes with the most reductions, messages and memory, and how
%% busy the schedulers are.
%%
%% It has a process of its own, since asking a process waits for as long as that is in a NIF.
-module(vmscope_census).

-export([start/0]).

-define(INTERVAL_MS, 1000).
%% With many processes it rests for longer: this many times as long as it has worked.
-define(REST, 20).
%% For each of the three figures.
-define(ROWS, 100).

-record(last, {
    at_ns :: integer(),
    reductions :: #{pid() => non_neg_integer()},
    schedulers :: [{pos_integer(), Active :: integer(), Total :: integer()}],
    identities = #{} :: #{pid() => {non_neg_integer(), binary()}}
}).

%% @doc It sends its records to the caller, and ends with that.
-spec start() -> pid().
start() ->
    Owner = self(),
    spawn_opt(fun() -> run(Owner) end, [{priority, high}]).

run(Owner) ->
    Owner ! {self(), vmscope_notes:own()},
    _ = monitor(process, Owner),
    %% The VM turns this off again when the last process that asked for it has gone.
    _ = erlang:system_flag(scheduler_wall_time, true),
    rest(Owner, element(2, count(Owner)), ?INTERVAL_MS div 2).

rest(Owner, Last, Milliseconds) ->
    receive
        {'DOWN', _, process, Owner, _} -> ok
    after Milliseconds -> report(Owner, Last)
    end.

report(Owner, Last) ->
    {Rows, #last{at_ns = AtNs} = Now} = count(Owner),
    Loads = [load(Row, Last, AtNs) || Row <- Rows],
    Largest = fun(Column) -> lists:sublist(lists:reverse(lists:keysort(Column, Loads)), ?ROWS) end,
    Shown = lists:usort(lists:flatmap(Largest, [2, 3, 4])),
    Identities = maps:from_list([{Pid, identity(Pid, Last)} || {Pid, _, _, _} <- Shown]),
    Records = [
        [
            [Identity, vmscope_notes:note(["load", Number, AtNs, Reductions, Messages, Bytes])]
         || {Pid, Reductions, Messages, Bytes} <- Shown, {Number, Identity} <- [map_get(Pid, Identities)]
        ],
        vmscope_notes:setting("thread count", integer_to_list(length(Rows))),
        vmscope_notes:setting("scheduler use", use(Last#last.schedulers, Now#last.schedulers))
    ],
    Owner ! {self(), iolist_to_binary(Records)},
    WorkedMs = (vmscope_nif:now_ns() - AtNs) div 1000000,
    rest(Owner, Now#last{identities = Identities}, max(?INTERVAL_MS, ?REST * WorkedMs)).

count(Owner) ->
    AtNs = vmscope_nif:now_ns(),
    Rows = [
        {Pid, Reductions, Messages, Bytes}
     || Pid <- processes() -- [self(), Owner],
        [{_, Reductions}, {_, Messages}, {_, Bytes}] <- [process_info(Pid, [reductions, message_queue_len, memory])]
    ],
    {Rows, #last{
        at_ns = AtNs,
        reductions = maps:from_list([{Pid, Reductions} || {Pid, Reductions, _, _} <- Rows]),
        schedulers = lists:sort(erlang:statistics(scheduler_wall_time))
    }}.

load({Pid, Reductions, Messages, Bytes}, #last{at_ns = Before, reductions = Known}, AtNs) ->
    {Pid, (Reductions - maps:get(Pid, Known, 0)) * 1000000000 div (AtNs - Before), Messages, Bytes}.

%% Before OTP 26.2 it takes a copy of the whole dictionary, so a process is asked only once.
identity(Pid, #last{identities = Known}) when is_map_key(Pid, Known) ->
    map_get(Pid, Known);
identity(Pid, _Last) ->
    case process_info(Pid, [registered_name, initial_call, group_leader]) of
        [{_, Name}, {_, Call}, {_, Leader}] ->
            [Declared | Labels] = entries(Pid, [vmscope_specimen:call_key() | vmscope_specimen:label_keys()]),
            vmscope_nif:identify(Pid, {Pid, [Name || Name =/= []], Call, Declared, lists:append(Labels), Leader});
        undefined ->
            {0, <<>>}
    end.

%% For each key, a list with its value or an empty one.
entries(Pid, Keys) ->
    Entries =
        try process_info(Pid, [{dictionary, Key} || Key <- Keys]) of
            undefined -> [];
            Items -> [{Key, Value} || {{_, Key}, Value} <- Items, Value =/= undefined]
        catch
            error:badarg -> lists:append([All || {_, All} <- [process_info(Pid, dictionary)]])
        end,
    [[Value || {Found, Value} <- Entries, Found =:= Key] || Key <- Keys].

%% The normal schedulers come first, and then the dirty ones for the CPU.
use(Before, After) ->
    Shares = [
        100 * (Active - WasActive) / max(1, Total - WasTotal)
     || {{_, WasActive, WasTotal}, {_, Active, Total}} <- lists:zip(Before, After)
    ],
    {Normal, Dirty} = lists:split(erlang:system_info(schedulers), Shares),
    Online = lists:sublist(Normal, erlang:system_info(schedulers_online)),
    Percent = fun(Share) -> [integer_to_list(round(Share)), $%] end,
    [
        Percent(lists:sum(Online) / length(Online)),
        " busy, dirty CPU ",
        Percent(lists:sum(Dirty) / erlang:system_info(dirty_cpu_schedulers_online)),
        "; each: ",
        lists:join(" ", lists:map(Percent, Online))
    ].
