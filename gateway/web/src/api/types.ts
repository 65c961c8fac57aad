import type { components } from "../../generated/schema";

type Schemas = components["schemas"];

export type ArchiveEntry = Schemas["ArchiveEntry"];
export type AuditEntry = Schemas["AuditEntry"];
export type CreateTaskRequest = Schemas["CreateTaskRequest"];
export type DeviceEvent = Schemas["DeviceEvent"];
export type DevicesPage = Schemas["ListDevicesResponse"];
export type DeviceUpdate = Schemas["DeviceUpdate"];
export type Document = Schemas["Document"];
export type DocumentFilter = Schemas["DocumentFilterInput"];
export type DocumentState = Schemas["DocumentState"];
export type FileInfo = Schemas["FileInfo"];
export type Fix = Schemas["Fix"];
export type GnssDevice = Schemas["GnssDevice"];
export type Item = Schemas["Item"];
export type ItemState = Schemas["ItemState"];
export type Kind = Schemas["Kind"];
export type Notification = Schemas["Notification"];
export type Package = Schemas["Package"];
export type PackageState = Schemas["PackageState"];
export type RtcmSummary = Schemas["RtcmSummary"];
export type Satellite = Schemas["Satellite"];
export type Selection = Schemas["Selection"];
export type SignalSummary = Schemas["SignalSummary"];
export type SiteCoverage = Schemas["SiteCoverage"];
export type Task = Schemas["Task"];
export type TaskCoverage = Schemas["TaskCoverage"];
export type TaskState = Schemas["TaskState"];
export type TreeNode = Schemas["TreeNode"];
export type Unit = Schemas["Unit"];
export type User = Schemas["User"];

export type State = TaskState | ItemState | PackageState | DocumentState;
