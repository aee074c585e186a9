"""Ventilation, and FiO2 where none is charted: estimated from device and flow as by Komorowski et al. (2018)."""

from enum import IntEnum

from healthgym_env.sources import events
from healthgym_env.sources.database import Database, read_items

EVENTS = ("Device", "Flow", "Mech")

_ITEMS = read_items("oxygen")
_ROOM_AIR = 0.21
_HOLD, _DEVICE_HOLD = 12 * 60, 24 * 60  # minutes for which an entry stands
_LOW_FLOW = 6  # L/min; up to here, an unnamed device is taken for a cannula


class Device(IntEnum):
    """Of several that are charted at one time, the highest counts."""

    room_air = 0
    cannula = 1
    mask = 2
    non_rebreather = 3
    ventilator = 4


def device(column: str) -> str:
    """SQL for the Device that a text names; NULL for none."""
    patterns = {str(Device[name].value): pattern for name, pattern in _ITEMS["devices"].items()}
    return f"{events.named_by(column, patterns)}::INT"


def mark_ventilation(db: Database) -> None:
    """A ventilator may be charted as a device alone. A stay with any such entry has its ventilation recorded."""
    db.sql(f"""
        INSERT INTO stream
        SELECT stay, minute, until, 'Mech', 1 FROM stream WHERE name = 'Device' AND value = {Device.ventilator};
        UPDATE stays SET ventilation_recorded = true WHERE stay IN (SELECT stay FROM stream WHERE name IN {EVENTS});
    """)


def estimate_fio2(db: Database, step: int) -> None:
    """Add a reading to each step without one, where what was charted by the step's end implies a new FiO2.

    A charted FiO2 stands for 12 hours, or until the patient moves to a device that has no such setting.
    """
    _find_latest_entries(db, step)
    _find_what_is_in_use(db)
    db.sql(f"""
        INSERT INTO stream BY NAME
        SELECT stay, start AS minute, 'FiO2' AS name, CASE
            WHEN NOT ventilation_recorded OR coalesce(set_at, device_at, flow_at) IS NULL THEN NULL
            WHEN set_at >= start OR (stop - set_at <= {_HOLD} AND has_moved IS NOT TRUE) THEN NULL
            WHEN flow = 0 THEN if(device <= {Device.cannula}, {_ROOM_AIR}, NULL)
            WHEN device <= {Device.cannula} THEN {_by_flow("cannula")}
            WHEN device = {Device.non_rebreather} THEN {_by_flow("non_rebreather")}
            ELSE {_by_flow("mask")}
        END AS value
        FROM oxygen_in_use
        QUALIFY value IS NOT NULL AND value IS DISTINCT FROM lag(value) OVER (PARTITION BY stay ORDER BY start);
    """)


def _find_latest_entries(db: Database, step: int) -> None:
    """For each step from `start` to `stop`: when FiO2 was last set, and the last device and flow, with their times."""
    db.sql(f"""
        CREATE TABLE oxygen AS
        SELECT stay, minute, if(name = 'Mech', 'Device', name) AS kind,
            max(if(name = 'Mech', {Device.ventilator}, value)) AS value
        FROM stream WHERE (name IN {EVENTS} AND value >= 0) OR (name = 'FiO2' AND value BETWEEN 0.2 AND 1) GROUP BY ALL;

        CREATE VIEW latest_oxygen AS
        SELECT s.*, f.minute AS set_at, d.minute AS device_at, d.value AS last_device, l.minute AS flow_at,
            l.value AS last_flow
        FROM (
            SELECT *, least(start + {step}, closes) AS stop FROM (
                SELECT stay, closes, ventilation_recorded,
                    opens + {step} * unnest(range(ceil((closes - opens) / {step})::INT)) AS start
                FROM stays
            )
        ) s
        ASOF LEFT JOIN (FROM oxygen WHERE kind = 'FiO2') f ON s.stay = f.stay AND stop > f.minute
        ASOF LEFT JOIN (FROM oxygen WHERE kind = 'Device') d ON s.stay = d.stay AND stop > d.minute
        ASOF LEFT JOIN (FROM oxygen WHERE kind = 'Flow') l ON s.stay = l.stay AND stop > l.minute;
    """)


def _find_what_is_in_use(db: Database) -> None:
    """Entries lapse, a later flow ends ventilation, and later room air ends a flow."""
    db.sql(f"""
        CREATE VIEW oxygen_in_use AS
        SELECT *,
            CASE
                WHEN last_device <> {Device.ventilator} THEN if(stop - device_at > {_DEVICE_HOLD}, NULL, last_device)
                ELSE if(stop - device_at > {_HOLD} OR flow_at > device_at, NULL, last_device)
            END AS named,
            if(stop - flow_at > {_HOLD} OR (named = {Device.room_air} AND flow_at < device_at), 0,
                coalesce(last_flow, 0)) AS flow,
            coalesce(named, if(flow <= {_LOW_FLOW}, {Device.cannula}, {Device.mask})) AS device,
            device NOT IN ({Device.mask}, {Device.ventilator})
                AND CASE WHEN named IS NULL THEN flow_at ELSE device_at END > set_at AS has_moved
        FROM latest_oxygen;
    """)


def _by_flow(name: str) -> str:
    cases = " ".join(f"WHEN flow <= {flow} THEN {fraction}" for flow, fraction in _ITEMS["fio2"][name])
    return f"CASE {cases} END"
