/** Inflates one of the page's blocks. Null if it was left out. */
export async function readBlock<Block>(name: string): Promise<Block | null> {
  const base64 = document.getElementById(name)?.textContent;
  if (base64 === undefined) return null;
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  const source = new ReadableStream<BufferSource>({
    start(controller) {
      controller.enqueue(bytes);
      controller.close();
    },
  });
  return (await new Response(source.pipeThrough(new DecompressionStream("deflate"))).json()) as Block;
}
