%% @private Code that is never run. The sampler reads what the JIT has made of each function, and
%% so learns which routines such instructions call, in a VM that may have no names for them.
%%
%% A routine that functions of different names call tells nothing, and is left out.
-module(vmscope_instructions).

-export([append_binary/2, arithmetic/3, bignum/3, build_binary/3, call/3, compare/3, copy_binary/3]).
-export([dictionary/3, length/3, mailbox/0, map/3, match_binary/3, other/3]).

-spec append_binary(binary(), binary()) -> binary().
append_binary(A, B) -> <<A/binary, B/binary>>.

-spec arithmetic(number(), number(), term()) -> term().
arithmetic(A, B, C) when C * B =:= 1; A + C =:= 1; A - C =:= 1 -> guard;
arithmetic(A, B, _) -> {A + B, A - B, A * B, -A, A * A + B}.

-spec bignum(integer(), integer(), term()) -> term().
bignum(A, B, C) when C div B =:= 1; C rem A =:= 1 -> guard;
bignum(A, B, _) -> {A div B, B rem A, A band B, A bor B, A bxor B, bnot A, A bsl B, A bsr B}.

-spec build_binary(integer(), pos_integer(), float()) -> term().
build_binary(A, Size, Float) -> {<<A:Size>>, <<A:Size/little>>, <<Float/float>>, <<A/utf8>>}.

-spec call(module(), atom(), [term()]) -> term().
call(Module, Name, Args) -> {Module:Name(), apply(Module, Name, Args)}.

-spec compare(term(), term(), term()) -> term().
compare(A, B, C) when A =:= B; A == C; B < C; C >= A -> guard;
compare(A, B, C) when B =/= C, A =:= {literal} -> {A =:= C, A < B};
compare(_, _, _) -> other.

-spec copy_binary(binary(), binary(), non_neg_integer()) -> term().
copy_binary(A, B, Size) ->
    {<<A:Size/binary, B/binary>>, <<<<It/binary>> || It <- [A, B]>>}.

-spec dictionary(term(), term(), term()) -> term().
dictionary(A, _, _) -> {get(A), get(key)}.

-spec length(term(), list(), term()) -> term().
length(A, _, _) when length(A) =:= 1 -> guard;
length(_, B, _) -> {length(B)}.

-spec mailbox() -> ok.
mailbox() ->
    receive
        wanted -> ok
    end.

-spec map(map(), term(), term()) -> term().
map(#{key := A, other := B}, _, _) -> {A, B};
map(#{third := A}, _, _) -> {A};
map(Map, Key, _) when is_map_key(Key, Map) -> {map_get(Key, Map), Map#{Key := 1}, Map#{fourth := 1}};
map(Map, Key, Value) ->
    case Map of
        #{Value := Found} -> {Found};
        #{} -> {Map#{Key => Value}, #{Key => Value}, #{key => Value}}
    end.

-spec match_binary(term(), pos_integer(), term()) -> term().
match_binary(Binary, Size, _) ->
    case Binary of
        <<A:Size, B:Size/binary, C/float, D/utf8, Rest/bits>> -> {A, B, C, D, Rest};
        _ -> other
    end.

-spec other(fun((term()) -> term()), term(), term()) -> term().
other(Fun, {A, _}, B) ->
    ok = Fun([A | B]),
    {hd(A), element(tl(A), B), tuple_size(B), erlang:phash2(B)}.
