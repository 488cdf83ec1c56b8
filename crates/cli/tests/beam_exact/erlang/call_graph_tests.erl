%% Random call graphs, with the VM's `current_stacktrace' as the judge.
-module(call_graph_tests).

-export([a/1, b/1, c/1, d/1]).

-include_lib("eunit/include/eunit.hrl").

-define(SEEDS, 12).
-define(STEPS, 2500).

%% `Chains' is the stack as the tracer should see it: for each call that will return, innermost
%% first, the functions that it has tail-called, latest first.
-define(FUNCTION(Name),
    Name({[], _}) ->
        ok;
    Name({[mark | Rest], Chains}) ->
        case length(get(marks)) rem 2 of
            0 -> even(Chains, get(large));
            1 -> odd(Chains, get(large))
        end,
        Name({Rest, Chains});
    Name({[{call, F, Script} | Rest], Chains}) ->
        ?MODULE:F({Script, [[F] | Chains]}),
        Name({Rest, Chains});
    Name({[{through_library, F, Script} | Rest], Chains}) ->
        [_] = lists:map(fun ?MODULE:F/1, [{Script, [[F], [lists] | Chains]}]),
        Name({Rest, Chains});
    Name({[{catching, Step} | Rest], Chains}) ->
        catch Name({[Step], [[Name] | Chains]}),
        Name({Rest, Chains});
    Name({[{tail, F, Script} | _], [Chain | Outer]}) ->
        ?MODULE:F({Script, [after_tail_call(F, Chain) | Outer]});
    Name({[throw | _], _}) ->
        throw(up)
).

%% Two of them, so that one mark cannot be mistaken for more of the last. The product takes long
%% enough to be given a row.
-define(MARK(Name),
    Name(Chains, Large) ->
        {current_stacktrace, Real} = process_info(self(), current_stacktrace),
        put(marks, [{Chains, [F || {?MODULE, F, 1, _} <- Real, lists:member(F, [a, b, c, d])]} | get(marks)]),
        {Large * Large}
).

?FUNCTION(a).
?FUNCTION(b).
?FUNCTION(c).
?FUNCTION(d).
?MARK(even).
?MARK(odd).

after_tail_call(F, Chain) ->
    case [G || G <- Chain, G =:= F] of
        [] -> [F | Chain];
        _ -> lists:dropwhile(fun(G) -> G =/= F end, Chain)
    end.

script(Kinds, Budget) when Budget > 1 ->
    Inner = rand:uniform(Budget * 2 div 3 + 1) - 1,
    F = pick([a, b, c, d]),
    Step =
        case pick(Kinds) of
            tail when Budget < 40 -> {tail, F, script(Kinds, Budget - 1)};
            throw when Budget < 8 -> throw;
            catching -> {catching, {pick([call, through_library]), F, script(Kinds, Inner)}};
            through_library -> {through_library, F, script(Kinds, Inner)};
            _ -> {call, F, script(Kinds, Inner)}
        end,
    Guarded = if Budget > 40, is_tuple(Step) -> guard(Kinds, Step); true -> Step end,
    [mark, Guarded | script(Kinds, Budget - Inner - 1)];
script(_Kinds, _Budget) ->
    [mark].

%% A throw should not end much of the script.
guard(Kinds, Step) ->
    case lists:member(throw, Kinds) of
        true -> {catching, Step};
        false -> Step
    end.

pick(List) -> lists:nth(rand:uniform(length(List)), List).

%% For each mark: what the tracer saw, what it should see, and what the VM says.
run(Seed, Kinds, Options) ->
    rand:seed(exsss, Seed),
    Script = script(Kinds, ?STEPS),
    erlang:system_flag(backtrace_depth, 64),
    put(marks, []),
    put(large, binary:decode_unsigned(binary:copy(<<255>>, 1500))),
    Rows = tracing:timeline(fun() -> catch a({Script, [[a]]}) end, Options),
    Marked = [Stack || {_, [{?MODULE, Mark, 2} | _] = Stack, _} <- Rows, Mark =:= even orelse Mark =:= odd],
    Seen = [[F || {?MODULE, F, 1} <- Stack, lists:member(F, [a, b, c, d])] || Stack <- fold(Marked)],
    Marks = lists:reverse(get(marks)),
    ?assert(length(Marks) > 300),
    ?assertEqual(length(Marks), length(Seen)),
    lists:zip(Seen, Marks).

fold([Same, Same | Rest]) -> fold([Same | Rest]);
fold([First | Rest]) -> [First | fold(Rest)];
fold([]) -> [].

exact(Seed, Options) ->
    [
        begin
            ?assertEqual(fold(Real), fold([F || [F | _] <- Chains, F =/= lists])),
            Frames = [F || F <- lists:append(Chains), F =/= lists orelse Options =:= #{}],
            ?assertEqual([F || F <- fold(Frames), F =/= lists], Seen)
        end
     || {Seen, {Chains, Real}} <- run(Seed, [call, tail, catching, throw, through_library], Options)
    ].

%% Events alone cannot place every tail caller, but no real frame may be missing.
inferred(Seed) ->
    [
        ?assertEqual({Real, Seen, true}, {Real, Seen, hd(Seen) =:= hd(Real) andalso is_within(fold(Real), Seen)})
     || {Seen, {_, Real}} <- run(Seed, [call, tail, through_library], #{})
    ].

is_within([], _) -> true;
is_within([F | Rest], [F | Seen]) -> is_within(Rest, Seen);
is_within(Real, [_ | Seen]) -> is_within(Real, Seen);
is_within(_, []) -> false.

graphs_test_() ->
    Test = fun(Seed) ->
        case os:getenv("VMSCOPE_BEAM_EVENTS_ONLY") of
            "1" -> inferred(Seed);
            false when Seed rem 2 =:= 0 -> exact(Seed, #{});
            false -> exact(Seed, #{modules => [atom_to_binary(?MODULE)]})
        end
    end,
    [{"seed " ++ integer_to_list(Seed), {timeout, 120, ?_test(Test(Seed))}} || Seed <- lists:seq(1, ?SEEDS)].
