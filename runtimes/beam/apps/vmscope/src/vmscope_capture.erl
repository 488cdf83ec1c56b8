%% @private The meta patterns by which a call of one function turns tracing on for its caller.
%% No module is replaced, so local calls are seen and other processes are left alone.
-module(vmscope_capture).

-export([arm/3, rearm/3, disarm/2]).

%% A tracer state that names no run.
-define(SIDE_EFFECT, -1).

-spec arm(vmscope_trace:trace(), pos_integer(), vmscope_session:capture()) ->
    {boolean(), vmscope_trace:trace()}.
arm(Trace, _Id, #{local := true, function := {Module, _, _}}) ->
    %% Whoever loads the module is likely to call it next, sooner than `rearm/3' comes round.
    Body = [vmscope_trace:start_tracing_action(Trace), {message, false}],
    Watch = fun({_, _, Arity} = Loader, Before) ->
        Spec = [{[Module | lists:duplicate(Arity - 1, '_')], [], Body}],
        element(2, vmscope_trace:meta(Before, Loader, ?SIDE_EFFECT, Spec))
    end,
    {true, lists:foldl(Watch, Trace, loaders())};
arm(Trace, Id, #{function := MFA}) ->
    arm_function(Trace, Id, MFA).

arm_function(Trace, Id, MFA) ->
    Body = [vmscope_trace:start_tracing_action(Trace), {exception_trace}, {message, {caller}}],
    vmscope_trace:meta(Trace, MFA, Id, [{'_', [], Body}]).

%% @doc A module that has been loaded, or loaded again, has no meta pattern.
-spec rearm(vmscope_trace:trace(), pos_integer(), vmscope_session:capture()) ->
    vmscope_trace:trace().
rearm(Trace, Id, #{function := {Module, _, _} = MFA}) ->
    case erlang:module_loaded(Module) andalso not vmscope_trace:has_meta(Trace, MFA) of
        true -> element(2, arm_function(Trace, Id, MFA));
        false -> Trace
    end.

-spec disarm(vmscope_trace:trace(), vmscope_session:capture()) -> vmscope_trace:trace().
disarm(Trace, #{function := MFA} = Capture) ->
    Loaders = [Loader || is_map_key(local, Capture), Loader <- loaders()],
    lists:foldl(fun(Armed, Rest) -> vmscope_trace:remove_meta(Rest, Armed) end, Trace, [
        MFA | Loaders
    ]).

loaders() ->
    [
        {error_handler, undefined_function, 3},
        {code, ensure_loaded, 1},
        {code, load_file, 1},
        {code, load_binary, 3}
    ].
