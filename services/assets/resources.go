package assets

import (
	"cmp"
	"context"
	"net/url"
	"regexp"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const markdown = "text/markdown"

// resourcePath is an asset's ID, and perhaps one of its files.
var resourcePath = regexp.MustCompile(`^/((?:platform|[^/]+/[^/]+)/[^/]+(?:/[^/]+)?)(?:/(.+))?$`)

// serveResources offers what the tools do. The SDK's own lists cannot differ by caller.
func serveResources(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (result mcp.Result, err error) {
		switch request := request.(type) {
		case *mcp.ListResourcesRequest:
			err = serve(ctx, func(x *exchange) (err error) {
				result, err = x.listResources(ctx, cmp.Or(request.Params, new(mcp.ListResourcesParams)).Cursor)
				return err
			})
		case *mcp.ReadResourceRequest:
			err = serve(ctx, func(x *exchange) (err error) {
				result, err = x.readResource(ctx, request.Params.URI)
				return err
			})
		default:
			return next(ctx, method, request)
		}
		if err != nil {
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: err.Error()}
		}
		return result, nil
	}
}

var uncached = mcp.Cacheable{CacheScope: "private"}

func (x *exchange) listResources(ctx context.Context, cursor string) (mcp.Result, error) {
	found, err := x.find(ctx, findRequest{After: cursor})
	if err != nil {
		return nil, err
	}
	list := &mcp.ListResourcesResult{Cacheable: uncached, NextCursor: found.Next, Resources: []*mcp.Resource{}}
	for _, a := range found.Assets {
		list.Resources = append(list.Resources, &mcp.Resource{URI: (&url.URL{Scheme: "asset", Path: "/" + a.ID}).String(), Name: a.Name, Description: a.Description, MIMEType: markdown})
	}
	return list, nil
}

func (x *exchange) readResource(ctx context.Context, uri string) (mcp.Result, error) {
	location, err := url.Parse(uri)
	if err != nil || location.Scheme != "asset" || !resourcePath.MatchString(location.Path) {
		return nil, errOutOfReach
	}
	parts := resourcePath.FindStringSubmatch(location.Path)
	c, err := x.copyOf(ctx, loadRequest{ID: parts[1], File: parts[2]})
	return &mcp.ReadResourceResult{Cacheable: uncached, Contents: []*mcp.ResourceContents{{URI: uri, MIMEType: markdown, Text: textOf(c, parts[2])}}}, err
}
