%% @private Makes rows from trace messages, for those who call a built-in formatter themselves.
%% Messages tell less than the tracer sees: any time away from a scheduler is `sleep'.
-module(eflambe_replay).

-export([new/0, event/2, rows/2]).

-export_type([replay/0]).

-record(process, {
    order :: non_neg_integer(),
    since_us :: integer(),
    stack = [] :: [mfa()],
    away = [] :: [sleep | garbage_collect],
    %% Latest first.
    rows = [] :: [{[vmscope_nif:frame()], pos_integer()}]
}).

-opaque replay() :: #{pid() => #process{}}.

-spec new() -> replay().
new() -> #{}.

-spec event(term(), replay()) -> replay().
event({trace_ts, Pid, call, {_, _, _} = MFA, {cp, Caller}, {_, _, _} = Time}, Replay) ->
    update(Pid, Time, fun(P) -> P#process{stack = call(MFA, Caller, P#process.stack)} end, Replay);
event({trace_ts, Pid, return_to, MFA, {_, _, _} = Time}, Replay) ->
    update(Pid, Time, fun(P) -> P#process{stack = return_to(MFA, P#process.stack)} end, Replay);
event({trace_ts, Pid, Tag, _, {_, _, _} = Time} = Event, Replay) ->
    case away(Tag) of
        unknown -> skip(Event, Replay);
        Away -> update(Pid, Time, fun(Process) -> Process#process{away = Away} end, Replay)
    end;
event(Event, Replay) ->
    skip(Event, Replay).

away(out) -> [sleep];
away(Tag) when Tag =:= gc_minor_start; Tag =:= gc_major_start -> [garbage_collect];
away(Tag) when Tag =:= in; Tag =:= gc_minor_end; Tag =:= gc_major_end -> [];
away(_Tag) -> unknown.

skip(Event, Replay) ->
    logger:info("eflambe skips an unexpected trace event: ~w", [Event]),
    Replay.

update(Pid, {Mega, Seconds, Micro}, Change, Replay) ->
    Now = (Mega * 1000000 + Seconds) * 1000000 + Micro,
    Process = maps:get(Pid, Replay, #process{order = map_size(Replay), since_us = Now}),
    #process{since_us = Since, stack = Stack, away = Away, rows = Rows} = Process,
    Charged = charge(Away ++ Stack, Now - Since, Rows),
    Replay#{Pid => Change(Process#process{since_us = max(Now, Since), rows = Charged})}.

charge(Stack, Time, Rows) when Stack =:= []; Time =< 0 -> Rows;
charge(Stack, Time, [{Stack, Before} | Rows]) -> [{Stack, Before + Time} | Rows];
charge(Stack, Time, Rows) -> [{Stack, Time} | Rows].

call(MFA, {_, _, _} = Caller, []) when Caller =/= MFA ->
    [MFA, Caller];
call(MFA, _Caller, [MFA | _] = Stack) ->
    Stack;
call(MFA, Caller, Stack) ->
    %% The frames above the caller have made tail calls. A cycle of them goes back to its start.
    case lists:dropwhile(fun(Frame) -> Frame =/= MFA andalso Frame =/= Caller end, Stack) of
        [MFA | _] = Start when MFA =/= Caller -> Start;
        _ -> [MFA | Stack]
    end.

return_to(MFA, Stack) ->
    case lists:dropwhile(fun(Frame) -> Frame =/= MFA end, Stack) of
        [] -> [MFA || is_tuple(MFA)];
        Rest -> Rest
    end.

%% @doc The first process goes by the `pid' of the options, if they have one.
-spec rows(replay(), eflambe:options()) -> [vmscope_nif:row()].
rows(Replay, Options) ->
    Ordered = lists:sort([{P#process.order, Pid, P} || {Pid, P} <- maps:to_list(Replay)]),
    [
        {name(Order, Pid, Options), Stack, Time}
     || {Order, Pid, #process{rows = Rows}} <- Ordered, {Stack, Time} <- lists:reverse(Rows)
    ].

name(0, Pid, Options) -> proplists:get_value(pid, Options, Pid);
name(_Order, Pid, _Options) -> Pid.
