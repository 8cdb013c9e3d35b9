package evidence

import "golang.org/x/sys/windows"

func diskRoom(dir string) (free, total uint64, _ error) {
	name, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, &total, nil)
	}
	return free, total, err
}
