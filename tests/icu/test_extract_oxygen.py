"""FiO2 and ventilation, by hand. Sepsis steps are 240 minutes long."""

import pytest

pytestmark = pytest.mark.filterwarnings("ignore:.*no stay has a reading")


def fio2(minute, percent):
    return (100, 223835, minute, str(percent), percent)


def peep(minute):
    return (100, 220339, minute, "5", 5)


def device(minute, name):
    return (100, 226732, minute, name, None)


def flow(minute, litres):
    return (100, 223834, minute, str(litres), litres)


def test_komorowski_s_estimates(mimic4):
    cases = [
        *(("Nasal cannula", litres, value) for litres, value in {1: 0.24, 2.5: 0.32, 6: 0.44, 15: 0.7}.items()),
        *(("Face tent", litres, value) for litres, value in {4: 0.36, 8: 0.58, 12: 0.69}.items()),
        *(("Non-rebreather", litres, value) for litres, value in {6: 0.6, 9: 0.8, 10: 0.9, 15: 1}.items()),
        ("Venti mask ", 10, 0.66),
        ("None", 2, 0.28),
        ("Nasal cannula", 0, 0.21),
    ]
    mimic4.set("icustays", outtime=240 * len(cases))
    mimic4.set("prescriptions", starttime=1440)
    mimic4.set("microbiologyevents", charttime=1440)
    for step, (name, litres, _) in enumerate(cases):
        mimic4.add("chartevents", device(240 * step, name), flow(240 * step, litres))
    assert mimic4.column("sepsis", "FiO2") == [value for *_, value in cases]


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([], [0.6, 0.6, 0.6, 0.21, 0.21]),  # a setting stands for 12 hours
        ([device(250, "Nasal cannula"), flow(250, 2)], [0.6, 0.28, 0.28, 0.28, 0.21]),  # and so does a flow
        ([flow(250, 2)], [0.6, 0.28, 0.28, 0.28, 0.21]),
        ([device(20, "Nasal cannula"), flow(20, 2), device(500, "None")], [0.6, 0.28, 0.21, 0.21, 0.21]),
        ([device(250, "Face tent"), flow(700, 10)], [0.6, 0.6, 0.6, 0.66, 0.66]),  # a mask has a setting of its own
        ([flow(700, 10)], [0.6, 0.6, 0.6, 0.66, 0.66]),
        ([device(250, "High flow nasal cannula"), flow(700, 40)], [0.6] * 5),  # past his table
        ([peep(500), peep(1000)], [0.6] * 5),  # still ventilated
        ([device(250, "Nasal cannula"), flow(250, 2), fio2(260, 30)], [0.6, 0.3, 0.3, 0.3, 0.21]),
    ],
)
def test_fio2_after_ventilation(mimic4, later, expected):
    mimic4.add("chartevents", fio2(10, 60), peep(10), *later)
    assert mimic4.column("sepsis", "FiO2")[:5] == expected


def test_an_estimate_is_flagged_only_where_it_changes_the_value(mimic4):
    mimic4.add("chartevents", fio2(70, 60), *(flow(minute, 4) for minute in (130, 190, 250)))
    cohort = mimic4.extract("hypotension").cohort
    assert cohort.column("FiO2")[:5].tolist() == [0.2, 0.6, 0.3, 0.3, 0.3]
    assert cohort.column("FiO2_m")[:5].tolist() == [0, 1, 1, 0, 0]


def test_a_setting_from_before_the_window_yields_to_a_later_device(mimic4):
    mimic4.add("chartevents", fio2(-120, 100), device(-60, "Nasal cannula"), flow(-60, 2))
    assert mimic4.column("sepsis", "FiO2")[0] == 0.28


def test_carevue_s_devices_and_signs_of_ventilation(mimic3):
    mimic3.widen("chartevents", "value")
    mimic3.add(
        "chartevents",
        (100, 467, 10, None, 0, "Ventilator"),
        (100, 720, 250, None, 0, "Assist Control"),
        (100, 535, 500, 25, 0, "25"),  # peak pressure
        *((100, 720, 730, None, 0, "Other/Remarks"), (100, 506, 730, None, 0, None)),
        *((100, 467, 740, None, 0, "Nasal Cannula"), (100, 470, 740, 4, 0, "4")),
    )
    cohort = mimic3.extract("sepsis").cohort
    assert cohort.column("Mech")[:4].tolist() == [1, 1, 1, 0]
    assert cohort.column("FiO2")[3] == 0.36
