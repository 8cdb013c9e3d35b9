package dispatch

import (
	"cmp"
	"context"
	"fmt"

	"github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/qifeng-gateway/qifeng/services/internal/database"
	"github.com/qifeng-gateway/qifeng/services/internal/vouch"
)

// ListTasks gives the caller's own, the latest first.
func (a agent) ListTasks(ctx context.Context, r *a2a.ListTasksRequest) (*a2a.ListTasksResponse, error) {
	list, err := a.list(ctx, r)
	return list, a.refuse(ctx, err)
}

func (a agent) list(ctx context.Context, r *a2a.ListTasksRequest) (*a2a.ListTasksResponse, error) {
	list := &a2a.ListTasksResponse{PageSize: cmp.Or(r.PageSize, 50), Tasks: []*a2a.Task{}}
	where := database.SQL(`owner = $1 AND operation = $2`, database.Owner(vouch.Caller(ctx).Principal), a.op.Name)
	if r.ContextID != "" {
		where = where.With(`AND context = ?`, database.Digest(r.ContextID))
	}
	if r.Status != a2a.TaskStateUnspecified {
		where = where.With(`AND state = ?`, r.Status)
	}
	if r.StatusTimestampAfter != nil {
		where = where.With(`AND updated >= ?`, r.StatusTimestampAfter.UnixMilli())
	}
	page := where
	if list.PageSize < 1 || list.PageSize > 100 {
		return nil, a2a.NewError(a2a.ErrInvalidParams, "pageSize must be from 1 to 100")
	} else if r.PageToken != "" {
		var updated int64
		var id string
		if _, err := fmt.Sscanf(r.PageToken, "%d.%s", &updated, &id); err != nil || !taskID.MatchString(id) {
			return nil, a2a.NewError(a2a.ErrInvalidParams, "the pageToken is not one that a list gave")
		}
		page = page.With(`AND (updated, id) < (?, ?)`, updated, id)
	}
	if _, err := a.db.One(ctx, where.After(`SELECT count(*) FROM tasks WHERE`), &list.TotalSize); err != nil {
		return nil, err
	}
	tasks, err := a.all(ctx, page.With(`ORDER BY updated DESC, id DESC LIMIT ?`, list.PageSize+1))
	if err != nil {
		return nil, err
	}
	size := 0
	for i, t := range tasks {
		if size += t.Size; i == list.PageSize || i > 0 && size > maxBytes/4 { // a page of large tasks is shorter
			list.NextPageToken = fmt.Sprint(tasks[i-1].At.UnixMilli(), ".", tasks[i-1].ID)
			break
		}
		whole, err := a.whole(ctx, t, r.HistoryLength)
		if err != nil {
			return nil, err
		} else if !r.IncludeArtifacts {
			whole.Artifacts = nil
		}
		list.Tasks = append(list.Tasks, whole)
	}
	return list, nil
}
