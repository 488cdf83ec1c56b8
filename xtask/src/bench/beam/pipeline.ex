defmodule Pipeline do
  @moduledoc "Sums up a web server's log, in the usual Elixir way."

  @spec input() :: [String.t()]
  def input do
    for n <- 1..10_000, do: "GET /Shop/Item/#{rem(n, 97)} #{200 + rem(n, 4) * 100} #{n}"
  end

  @spec run([String.t()]) :: [{String.t(), integer()}]
  def run(lines) do
    lines
    |> Stream.map(&String.split/1)
    |> Stream.reject(fn [_, _, status, _] -> String.to_integer(status) >= 500 end)
    |> Enum.map(fn [_, path, _, size] -> {String.downcase(path), String.to_integer(size)} end)
    |> Enum.group_by(&elem(&1, 0), &elem(&1, 1))
    |> Enum.map(fn {path, sizes} -> {path, Enum.sum(sizes)} end)
    |> Enum.sort_by(&elem(&1, 1), :desc)
  end
end
