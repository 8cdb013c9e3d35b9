// Preloaded, this gives every request of a program the API key in API_KEY, and changes nothing else.
const plainFetch = globalThis.fetch;

globalThis.fetch = (resource, options) => {
  const headers = new Headers(options?.headers ?? resource.headers);
  headers.set("Authorization", `Bearer ${process.env.API_KEY}`);
  return plainFetch(resource, { ...options, headers });
};
