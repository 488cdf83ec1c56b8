%% @private What the worker does for a call of `eflambe'.
-module(eflambe_job).

-export([apply/1, capture/4, result/3]).

-record(capture, {
    session :: vmscope_session:session(),
    options :: eflambe:options(),
    %% By the number of the call.
    outputs = #{} :: #{pos_integer() => eflambe_output:output()}
}).

-spec apply(eflambe:options()) -> vmscope_worker:job(term()).
apply(Options) ->
    fun(Caller) ->
        Output = eflambe_output:new(Caller, Options),
        {ok, Session} = start(#{process => Caller}, Options),
        {ok, Session, fun() -> follow(Session, Caller, Output) end}
    end.

start(What, Options) ->
    case eflambe_output:needs_events(Options) of
        true -> vmscope_session:start(What#{mode => exact, stream_to => self()});
        false -> vmscope_session:start(What#{mode => exact, timeline => true})
    end.

follow(Session, Caller, Output) ->
    receive
        {vmscope_event, _, Event} ->
            follow(Session, Caller, eflambe_output:event(Event, Output));
        End when End =:= vmscope_finish; element(4, End) =:= Caller, element(1, End) =:= 'DOWN' ->
            ok = vmscope_session:stop(Session),
            finish(Session, 0, Output)
    end.

finish(Session, Call, Output) ->
    Delivered = erlang:trace_delivered(all),
    Complete = last_events(Delivered, Call, Output),
    eflambe_output:finish(vmscope_nif:take_rows(Session, Call), Complete).

last_events(Delivered, Call, Output) ->
    receive
        {vmscope_event, Call, Event} ->
            last_events(Delivered, Call, eflambe_output:event(Event, Output));
        {trace_delivered, all, Delivered} ->
            Output
    end.

-spec capture(mfa(), pos_integer(), eflambe:options(), Caller :: pid()) ->
    eflambe:capture_return().
capture({Module, _, _} = MFA, Calls, Options, Caller) ->
    WithResult = proplists:get_value(return, Options) =:= value,
    Capture = #{function => MFA, calls => Calls, report_to => self(), with_result => WithResult},
    case claim(Module) andalso start(#{capture => Capture, except => [Caller]}, Options) of
        {ok, Session} -> collect(Calls, Caller, #capture{session = Session, options = Options}, []);
        false -> {error, already_mecked};
        {error, {already_captured, _}} -> {error, already_mecked};
        {error, _} = Error -> Error
    end.

%% Nothing is mocked, but callers rely on a second capture in a module being refused.
claim(Module) ->
    try
        register(list_to_atom(lists:sublist("eflambe:" ++ atom_to_list(Module), 255)), self())
    catch
        error:badarg -> false
    end.

collect(0, _Caller, #capture{session = Session}, Results) ->
    ok = vmscope_session:stop(Session),
    {ok, lists:reverse(Results)};
collect(Left, Caller, #capture{options = Options, outputs = Outputs} = State, Results) ->
    receive
        {vmscope_event, Call, Event} ->
            Output = eflambe_output:event(Event, output(Call, element(2, Event), State)),
            collect(Left, Caller, State#capture{outputs = Outputs#{Call => Output}}, Results);
        {vmscope_call, Call, Pid, Outcome} ->
            Output = finish(State#capture.session, Call, output(Call, Pid, State)),
            Next = State#capture{outputs = maps:remove(Call, Outputs)},
            collect(Left - 1, Caller, Next, [result(Options, Outcome, Output) | Results]);
        {'DOWN', _, process, Caller, _} ->
            collect(0, Caller, State, Results)
    end.

output(Call, Pid, #capture{options = Options, outputs = Outputs}) ->
    case Outputs of
        #{Call := Output} -> Output;
        #{} -> eflambe_output:new(Pid, Options)
    end.

%% @doc What the `return' option asks for.
-spec result(eflambe:options(), Outcome :: term(), Output :: term()) -> term().
result(Options, Outcome, Output) ->
    case {proplists:get_value(return, Options), Outcome} of
        {value, {returned, Value}} -> Value;
        {value, Raised} -> Raised;
        _ -> Output
    end.
