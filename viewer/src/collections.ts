/** The item at a position that the page's own data gave. */
export function at<Item>(items: ArrayLike<Item>, position: number): Item {
  return items[position] as Item;
}

export function addAt(sums: Float64Array, position: number, amount: number): void {
  sums[position] = at(sums, position) + amount;
}

export function addTo<Key>(sums: Map<Key, number>, key: Key, amount: number): void {
  sums.set(key, (sums.get(key) ?? 0) + amount);
}

export function entry<Key, Value>(map: Map<Key, Value>, key: Key, create: () => Value): Value {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = create()));
  return value;
}

export function groupBy<Key, Item>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) entry(groups, keyOf(item), () => []).push(item);
  return groups;
}

export function sum(amounts: Iterable<number>): number {
  let total = 0;
  for (const amount of amounts) total += amount;
  return total;
}

export function largest(amounts: Iterable<number>): number {
  let most = 0;
  for (const amount of amounts) most = Math.max(most, amount);
  return most;
}

/** The items that weigh anything, heaviest first. */
export function heaviest<Item>(items: Iterable<Item>, weigh: (item: Item) => number, most = Infinity): Item[] {
  return Array.from(items, (item) => ({ item, weight: weigh(item) }))
    .filter(({ weight }) => weight > 0)
    .sort((a, b) => b.weight - a.weight)
    .slice(0, most)
    .map(({ item }) => item);
}

export function lazy<Value>(create: () => Value): () => Value {
  let value: Value | undefined;
  return () => (value ??= create());
}

export function clamp(value: number, least: number, most: number): number {
  return Math.max(least, Math.min(most, value));
}
