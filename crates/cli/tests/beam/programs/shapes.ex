# As shapes.erl, for the advice that is given in Elixir.
defmodule Shapes do
  def main([shape, variant]) do
    apply(__MODULE__, List.to_atom(shape), [List.to_atom(variant)])
  end

  def readings(:slow) do
    readings = Enum.to_list(1..5000)

    times(60_000, fn n ->
      work(Enum.at(readings, rem(n, 5000)), 100) # << readings
    end)
  end

  def readings(:fixed) do
    readings = List.to_tuple(Enum.to_list(1..5000))
    times(60_000, fn n -> work(elem(readings, rem(n, 5000)), 100) end)
  end

  def readings(:healthy) do
    readings = Enum.to_list(1..5000)
    times(5_000_000, fn n -> Enum.at(readings, rem(n, 8)) end)
  end

  def catalog(:slow) do
    agent = start_catalog(5000)

    times(2000, fn n ->
      items = Agent.get(agent, & &1) # << catalog
      work(elem(items[n], 0), 2000)
    end)
  end

  def catalog(:fixed) do
    agent = start_catalog(5000)
    times(2000, fn n -> work(elem(Agent.get(agent, & &1[n]), 0), 2000) end)
  end

  def catalog(:healthy) do
    agent = start_catalog(5)
    times(10_000, fn n -> work(elem(Agent.get(agent, & &1)[rem(n, 5) + 1], 0), 5000) end)
  end

  defp start_catalog(items) do
    {:ok, agent} = Agent.start_link(fn -> Map.new(1..items, &{&1, {&1, [&1]}}) end)
    agent
  end

  def flags(:healthy) do
    :persistent_term.put(:flags, %{round: 1})
    times(10_000_000, fn _ -> :persistent_term.get(:flags).round end)
  end

  def flags(variant) do
    times(1000, fn _ -> spawn(fn -> Process.sleep(:infinity) end) end)
    table = :ets.new(:flags, [])

    times(200, fn n ->
      if variant == :slow do
        :persistent_term.put(:flags, %{round: work(n, 40_000)}) # << flags
      else
        :ets.insert(table, {:flags, %{round: work(n, 40_000)}})
      end

      Process.sleep(1)
    end)
  end

  defp times(count, fun), do: Enum.each(1..count, fun)

  defp work(h, 0), do: h
  defp work(h, i), do: work(rem(h * 31 + i, 65521), i - 1)
end
