package a2arpc

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/qifeng-gateway/qifeng/internal/protocol/a2a"
	"github.com/qifeng-gateway/qifeng/internal/protocol/call"
	"github.com/qifeng-gateway/qifeng/internal/protocol/jsonscan"
)

// A Call is a client's JSON-RPC request.
type Call struct {
	*Dialect
	Operation string
	// Method, Target and Body are those of the same request in HTTP+JSON.
	Method, Target string
	Body           []byte

	id []byte
}

// IsCall reports whether a request is for JSON-RPC, which is posted to a route's own path or a tenant's.
func IsCall(r call.Request) bool {
	tenant := strings.Trim(r.Path, "/")
	return r.Method == http.MethodPost && (tenant == "" || a2a.ValidTenant(tenant))
}

// ReadCall reads a request to a route. With an Error it still returns the Call, which can state that.
func ReadCall(route string, r call.Request) (*Call, *Error) {
	c := &Call{Dialect: Current, id: []byte("null")}
	switch fault := r.CheckMessage(); {
	case fault == nil:
	case fault.Code == call.CodeBadJSON:
		return c, refusal(codeParse, fault.Message)
	case fault.Status == http.StatusUnsupportedMediaType:
		return c, refusal(codeBadContentType, fault.Message)
	default:
		return c, refusal(codeInvalidRequest, fault.Message)
	}
	var values [4][]byte
	err := jsonscan.PickInto(values[:], r.Body, "jsonrpc", "id", "method", "params")
	id, method := values[1], string(jsonscan.Text(values[2]))
	if id != nil && bytes.ContainsAny(id[:1], `"-0123456789`) {
		c.id, id = id, nil
	}
	if err != nil || id != nil || method == "" || string(jsonscan.Text(values[0])) != "2.0" {
		return c, refusal(codeInvalidRequest, "this is not a request of JSON-RPC 2.0")
	}
	if e := c.readMethod(method, r); e != nil {
		return c, e
	}
	if err := c.readParams(route, strings.Trim(r.Path, "/"), values[3]); err != nil {
		return c, refusal(codeInvalidParams, err.Error())
	}
	return c, nil
}

// readMethod tells the version by the method, since the two share none. One that is stated must agree.
func (c *Call) readMethod(method string, r call.Request) *Error {
	_, text, _ := strings.Cut(r.Target, "?")
	query, _ := url.ParseQuery(text)
	stated := a2a.Minor(cmp.Or(r.Header[a2a.VersionHeader], query.Get("A2A-Version")))
	dialect, operation := lookUp(method)
	c.Dialect, c.Operation = cmp.Or(dialect, Current), operation
	switch {
	case method == "tasks/send", method == "tasks/sendSubscribe":
		return refusal(codeBadVersion, a2a.VersionFault("has a method from before A2A 0.2").Message)
	case stated != "" && stated != Current.Version && stated != Older.Version:
		return refusal(codeBadVersion, a2a.VersionFault("is of A2A %.16q over JSON-RPC", stated).Message)
	case dialect == nil:
		return refusal(codeNoMethod, "neither A2A 1.0 nor 0.3 has this method")
	case stated != "" && stated != dialect.Version:
		return refusal(codeBadVersion, a2a.VersionFault("states A2A %s with a method of %s", stated, dialect.Version).Message)
	case operation == "":
		return refusal(codeNoPush, a2a.PushRefused.Message)
	}
	return nil
}

func (c *Call) readParams(route, tenant string, params []byte) error {
	if params == nil {
		params = []byte("{}")
	}
	named, err := jsonscan.PickText(params, "tenant")
	switch {
	case err != nil:
		return err
	case named == "" || c.Dialect == Older: // which has none
	case !a2a.ValidTenant(named) || tenant != "" && tenant != named:
		return errors.New("the tenant is not a valid name, or not the one in the path")
	default:
		tenant = named
	}
	below := a2a.Below(route, tenant)
	switch c.Method = http.MethodGet; c.Operation {
	case a2a.SendMessage, a2a.SendStreamingMessage:
		if c.Method, c.Target, c.Body = http.MethodPost, below+sendPaths[c.Operation], params; c.Dialect == Older {
			w := &writer{}
			send(w, params)
			c.Body, err = w.out, w.err
		}
		return err
	case a2a.GetExtendedAgentCard:
		c.Target = below + "extendedAgentCard"
		return nil
	}

	query := queryOf(params, queryNames[c.Operation])
	if c.Operation == a2a.ListTasks {
		c.Target = below + "tasks?" + query.Encode()
		return nil
	}
	return c.nameTask(below, params, query)
}

// queryOf also reads protobuf's own names, such as page_size. A member that is given twice stays so, to be refused.
func queryOf(params []byte, names []string) url.Values {
	query := url.Values{}
	for given, value := range jsonscan.Members(params) {
		if text := jsonscan.Text(value); text != nil {
			value = text
		} else if string(value) == "null" {
			continue
		}
		for _, name := range names {
			if len(value) > 0 && strings.EqualFold(strings.ReplaceAll(string(given), "_", ""), name) {
				query.Add(name, string(value))
			}
		}
	}
	return query
}

var (
	sendPaths = map[string]string{a2a.SendMessage: "message:send", a2a.SendStreamingMessage: "message:stream"}
	verbs     = map[string]string{a2a.CancelTask: ":cancel", a2a.SubscribeToTask: ":subscribe"}
)

func (c *Call) nameTask(below string, params []byte, query url.Values) error {
	id, err := jsonscan.PickText(params, "id")
	if err != nil || id == "" {
		return errors.New("id must name a task")
	}
	if c.Target = a2a.TaskTarget(below, id, verbs[c.Operation], query); c.Operation != a2a.GetTask {
		w := &writer{out: []byte("{")}
		w.member("metadata", jsonscan.Get(params, "metadata"), keep)
		c.Method, c.Body = http.MethodPost, append(w.out, '}')
	}
	return nil
}
